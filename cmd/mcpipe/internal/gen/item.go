package gen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/mcpipe/mcpipe/handlers"
)

// An item is a marked function.
type item struct {
	mark
	fn                *types.Func
	name, description string
	in, out           types.Type // nil where the function has none
}

func findItems(pkg *packages.Package) ([]item, error) {
	var items []item
	faults := &faults{fset: pkg.Fset}
	if taken := pkg.Types.Scope().Lookup(funcName); taken != nil {
		faults.addf(taken.Pos(), "%s is the name of the function to be generated", funcName)
	}
	seen, trial := map[[2]string]token.Pos{}, handlers.NewMux(handlers.MuxOptions{})
	for _, file := range pkg.Syntax {
		documented := map[*ast.CommentGroup]*ast.FuncDecl{}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok {
				documented[f.Doc] = f
			}
		}
		for _, group := range file.Comments {
			for _, comment := range group.List {
				if !markLike.MatchString(comment.Text) {
					continue
				}
				it, err := newItem(pkg, comment, documented[group])
				key := [2]string{it.kind, cmp.Or(it.uri, it.name)}
				if first, twice := seen[key]; err == nil && twice && it.out != nil {
					err = fmt.Errorf("the %s %s is already declared at %s", it.kind, key[1], pkg.Fset.Position(first))
				}
				if err == nil {
					err = it.try(trial)
				}
				if err != nil {
					faults.addf(comment.Pos(), "%v", err)
					continue
				}
				items, seen[key] = append(items, it), comment.Pos()
			}
		}
	}
	return items, faults.err()
}

func newItem(pkg *packages.Package, comment *ast.Comment, decl *ast.FuncDecl) (it item, err error) {
	if it.mark, err = parseMark(comment); err != nil {
		return it, err
	}
	if decl != nil {
		it.fn, _ = pkg.TypesInfo.Defs[decl.Name].(*types.Func)
	}
	if it.fn == nil || it.fn.Name() == "_" {
		return it, errors.New("a mark goes in the comment directly above a named function")
	}
	it.name, it.description = cmp.Or(it.options["name"], snakeCase(it.fn.Name())), strings.TrimSpace(decl.Doc.Text())
	return it, it.readSignature()
}

// readSignature finds In and Out, or says what the signature should be.
func (it *item) readSignature() error {
	want := "(context.Context, In) (Out, error)"
	takes, gives := 2, 2
	switch {
	case it.kind == "startup" || it.kind == "shutdown":
		want, takes, gives = "(context.Context) error", 1, 1
	case it.kind == "prompt":
		want = "(context.Context, In) ([]handlers.Message, error)"
	case it.kind == "resource" && !strings.Contains(it.uri, "{"):
		want, takes = "(context.Context) (Out, error), since its URI has no variables", 1
	}
	sig := it.fn.Signature()
	params, results := sig.Params(), sig.Results()
	wrong := fmt.Errorf("for //mcp:%s, %s must be a func%s", it.kind, it.fn.Name(), want)
	switch {
	case sig.TypeParams().Len()+sig.RecvTypeParams().Len() > 0:
		return fmt.Errorf("%s is generic; mark a function that calls it with its types", it.fn.Name())
	case strings.Contains(sig.String(), "invalid type") || sig.Recv() != nil && strings.Contains(sig.Recv().String(), "invalid type"):
		return fmt.Errorf("a type in the signature of %s is undefined, or its package cannot be loaded", it.fn.Name())
	case params.Len() != takes || results.Len() != gives || sig.Variadic(),
		!isNamed(params.At(0).Type(), "context.Context"), !isNamed(results.At(gives-1).Type(), "error"):
		return wrong
	}
	if gives == 2 {
		it.out = results.At(0).Type()
	}
	if list, ok := types.Unalias(it.out).(*types.Slice); it.kind == "prompt" && (!ok || !isNamed(list.Elem(), framework+"/protocol.PromptMessage")) {
		return wrong
	}
	if takes == 1 {
		return nil
	}
	it.in = params.At(1).Type()
	if _, basic := it.in.Underlying().(*types.Basic); basic {
		return fmt.Errorf("%s takes a %s, but arguments need names: make it the field of a struct", it.fn.Name(), it.in.Underlying())
	}
	return nil
}

func isNamed(t types.Type, name string) bool { return types.Unalias(t).String() == name }

// try registers a stand-in, so that a name which a server would refuse fails here.
func (it *item) try(mux *handlers.Mux) error {
	if it.kind != "tool" {
		return nil
	}
	return mux.Add(handlers.Tool[struct{}, string]{Name: it.name, Func: func(context.Context, struct{}) (string, error) { return "", nil }})
}

var wordEnd, initialismEnd = regexp.MustCompile(`([a-z0-9])([A-Z])`), regexp.MustCompile(`([A-Z])([A-Z](?:[a-z]{2}|[a-rt-z]))`)

// snakeCase turns getHTTPStatus into get_http_status, and listURLs into list_urls.
func snakeCase(name string) string {
	return strings.ToLower(wordEnd.ReplaceAllString(initialismEnd.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}
