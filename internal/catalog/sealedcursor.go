package catalog

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file keeps a cursor from showing a name that an interceptor has taken out of
// a list. The cursor of such a list has format 3. It is base64url of "3:token", and
// the token is the usual cursor, sealed. Other cursors are not sealed, so that they
// do not expire and replicas need no common key for them.

const (
	sealedPrefix  = "3:"
	cursorBinding = "cursor"
)

func (r *Route) sealCursor(ctx context.Context, cursor string) (string, error) {
	token, err := wiring.Of(r.req.Server).Sealer.Seal(ctx, []byte(cursor), []byte(cursorBinding))
	if err != nil {
		return "", err
	}
	return base64.RawURLEncoding.EncodeToString([]byte(sealedPrefix + token)), nil
}

// openCursor returns the cursor inside a sealed one, and any other as it is.
func (r *Route) openCursor(ctx context.Context, cursor string) (string, error) {
	text, _ := base64.RawURLEncoding.DecodeString(cursor) // decodeCursor reports the error
	token, sealed := strings.CutPrefix(string(text), sealedPrefix)
	if !sealed {
		return cursor, nil
	}
	opened, err := wiring.Of(r.req.Server).Sealer.Open(ctx, token, []byte(cursorBinding))
	if errors.Is(err, protocol.ErrInvalidParams) {
		return "", protocol.ErrInvalidParams.Withf("the cursor has expired, or is not one from this list; start again without one")
	}
	return string(opened), err
}

// isPlainCursor reports false for a cursor that is empty or sealed, or that middleware has made itself.
func isPlainCursor(cursor string) bool {
	return slices.ContainsFunc(Kinds[:], func(kind pipeline.Kind) bool {
		position, _ := decodeCursor(kind, cursor)
		return position != ""
	})
}

func sameAddress(a, b protocol.Listing) bool { return a.Address() == b.Address() }

// SealCursorIn returns body, which is what interceptors have made of list. If they
// have changed or removed a name, the cursor in it is sealed.
func (r *Route) SealCursorIn(body jsontext.Value, list protocol.List) (jsontext.Value, error) {
	listings, cursor := list.Listings()
	if !isPlainCursor(cursor) {
		return body, nil
	}
	shown, err := r.listingsIn(body)
	if err == nil && slices.EqualFunc(listings, shown, sameAddress) {
		return body, nil
	}
	sealed, err := r.sealCursor(&r.context, cursor)
	if err != nil {
		return nil, err
	}
	return bytes.ReplaceAll(body, []byte(`"`+cursor+`"`), []byte(`"`+sealed+`"`)), nil
}

// cursorAfter returns the cursor of the page that follows an entry.
func (r *Route) cursorAfter(ctx context.Context, kind pipeline.Kind, last *pipeline.Entry) (string, error) {
	cursor := encodeCursor(kind, positionOf(last))
	if r.outer == nil && wiring.Of(last).Redacted {
		return r.sealCursor(ctx, cursor)
	}
	return cursor, nil
}
