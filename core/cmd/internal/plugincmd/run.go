package plugincmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/sdk"
)

func runCommand() *cobra.Command {
	var (
		subject   subject
		prompt    string
		maxTokens int
		request   = sdk.Request{ID: "run"}
	)
	command := &cobra.Command{
		Use:     "run BINARY [-- ARG…]",
		Short:   "Send an engine one request, and print its events and its result",
		Example: `  tacho plugin run ./tacho-engine-mine --prompt "one two three" --stop three`,
		RunE: func(command *cobra.Command, program []string) error {
			if prompt == "" || slices.Contains(request.Stop, "") {
				return errors.New("--prompt and --stop must not be empty")
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt)
			defer stop()
			c, err := subject.configure(ctx, program)
			if err != nil {
				return err
			}
			models := newPool(c)
			defer models.Close()
			instance, err := models.Models()[0].Acquire(ctx)
			if err != nil {
				return subject.explain(err)
			}
			if instance.Info.Abilities.Chat {
				request.Chat = &sdk.Chat{Messages: []sdk.Message{{Role: "user", Content: []sdk.Part{{Text: prompt}}}}}
			} else {
				request.Prompt = instance.ControlTokens.Raw(prompt)
			}
			if maxTokens >= 0 {
				request.MaxTokens = sdk.Some(maxTokens)
			}
			out := eventPrinter{command.OutOrStdout(), time.Now()}
			result, err := instance.Backend.Generate(ctx, &request, out.print)
			if err != nil {
				return fmt.Errorf("the request failed with %v: %w", sdk.AsError(err).Kind, err)
			}
			return out.line("Result", "%+v\n%19s%s\n%19s%s", result.Finish, "", known(result.Usage), "", known(result.Timings))
		},
	}
	subject.addFlags(command)
	command.Flags().StringVar(&prompt, "prompt", "Once upon a time", "the `TEXT` to continue or, for a Chat engine, the user's message")
	command.Flags().IntVar(&maxTokens, "max-tokens", 16, "the reply's limit of `N` tokens, or -1 for none")
	command.Flags().StringArrayVar(&request.Stop, "stop", nil, "a stop `STRING`; repeatable")
	return command
}

// known prints a struct as %+v does, less the figures that the engine does not know.
func known(figures any) string {
	var fields []string
	for field, value := range reflect.ValueOf(figures).Fields() {
		if opt, ok := value.Interface().(interface{ IsSet() bool }); !ok || opt.IsSet() {
			fields = append(fields, fmt.Sprintf("%s:%+v", field.Name, value))
		}
	}
	return "{" + strings.Join(fields, " ") + "}"
}

// eventPrinter writes each event after the time at which it arrived.
type eventPrinter struct {
	out   io.Writer
	began time.Time
}

func (p eventPrinter) print(event sdk.Event) error {
	switch e := event.(type) {
	case sdk.Started:
		return p.line("Started", "%+v", e)
	case sdk.Progress:
		return p.line("Progress", "%+v", e)
	case sdk.Delta:
		text := fmt.Sprintf("%q", e.Bytes)
		if e.Reasoning != "" {
			text += fmt.Sprintf(" Reasoning:%q", e.Reasoning)
		}
		for _, call := range e.Calls {
			text += fmt.Sprintf(" Call:%q", call)
		}
		for _, t := range e.Tokens {
			text += fmt.Sprintf(" {ID:%d Len:%d Control:%t}", t.ID, t.Len, t.Control)
		}
		if e.Usage.Known() {
			text += fmt.Sprintf(" Completion:%d", e.Usage.Completion)
		}
		return p.line("Delta", "%s", text)
	}
	return p.line("Event", "%#v", event)
}

func (p eventPrinter) line(kind, format string, args ...any) error {
	_, err := fmt.Fprintf(p.out, "%7.3fs  %-8s %s\n", time.Since(p.began).Seconds(), kind, fmt.Sprintf(format, args...))
	return err
}
