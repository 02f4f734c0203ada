package plugincmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/sdk/backendtest"
)

func testCommand() *cobra.Command {
	var (
		subject subject
		suite   backendtest.Config
	)
	command := &cobra.Command{
		Use:   "test BINARY [-- ARG…]",
		Short: "Check that an engine, in any language, keeps the contract",
		Example: "  tacho plugin test ./tacho-engine-mine\n" +
			"  tacho plugin test --source ./model --set context=512 -- python3 engine.py",
		RunE: func(command *cobra.Command, program []string) error {
			if suite.Timeout <= 0 {
				return errors.New("--timeout must be more than 0")
			}
			c, err := subject.configure(command.Context(), program)
			if err != nil {
				return err
			}
			models := newPool(c)
			defer models.Close()
			if suite.Model, err = models.Models()[0].Download(command.Context()); err != nil {
				return subject.explain(err)
			}
			if suite.Dir, err = host.MakeDir(c.DataDir, c.DefaultModel); err != nil {
				return err
			}
			out, tally := command.OutOrStdout(), map[backendtest.Status]int{}
			err = backendtest.Run(command.Context(), program, suite, func(o backendtest.Outcome) {
				tally[o.Status]++
				line := fmt.Sprintf("%s  %-15s %s", o.Status, o.Check, strings.ReplaceAll(o.Detail, "\n", "\n      "))
				fmt.Fprintln(out, strings.TrimSpace(line))
			})
			if len(tally) > 0 {
				fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped\n", tally[backendtest.Pass], tally[backendtest.Fail], tally[backendtest.Skip])
			}
			return err
		},
	}
	subject.addFlags(command)
	command.Flags().StringSliceVar(&suite.Skip, "skip", nil, "a `CHECK` to leave out; repeatable")
	command.Flags().DurationVar(&suite.Timeout, "timeout", backendtest.DefaultTimeout, "the `TIME` that each check may take, the load among them")
	return command
}
