package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/gen"
	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/scaffold"
)

func newCommand(con *console) *cobra.Command {
	var p scaffold.Project
	cmd := &cobra.Command{
		Use: "new NAME", Short: "Write a small server project, with a test, in the directory NAME",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one name for the project, as in: mcpipe new greeter")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			p.Dir = args[0]
			guide, err := p.Create(cmd.Context())
			if errors.Is(err, scaffold.ErrInvalid) {
				return exitError{exitUsage, err}
			}
			if err != nil {
				return err
			}
			return con.println(guide)
		},
	}
	cmd.Flags().StringVarP(&p.Template, "template", "t", scaffold.Templates[0], "one of "+strings.Join(scaffold.Templates, ", "))
	cmd.Flags().StringVar(&p.Module, "module", "", "the module `path` (default example.com/NAME)")
	cmd.Flags().StringVar(&p.Replace, "replace", "", "use the mcpipe checkout in `DIR`")
	return cmd
}

func genCommand() *cobra.Command {
	check := false
	cmd := &cobra.Command{
		Use: "gen [DIR]", Short: "Write the function that registers a package's marked functions", Args: cobra.MaximumNArgs(1),
		Long: "gen writes " + gen.FileName + ", whose function registerMCP adds to a server each function that is marked\n" +
			"//mcp:tool, //mcp:resource URI, //mcp:prompt, //mcp:startup or //mcp:shutdown.\n" +
			"Doc comments on the functions and on struct fields become descriptions.",
		RunE: func(cmd *cobra.Command, args []string) error {
			return gen.Run(cmd.Context(), append(args, ".")[0], check)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if the file is out of date")
	return cmd
}
