// Package chatcmd is "tacho chat" and "tacho ps": clients of a running server, for a terminal or a pipe.
package chatcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tacho/tacho/core/internal/userfile"
)

// maxInput is more than any model's context.
const maxInput = 16 << 20

// Command returns "chat".
func Command() *cobra.Command {
	var (
		target                serverFlags
		model, system, effort string
	)
	command := &cobra.Command{
		Use:   "chat",
		Short: "Chat with a running server, and see what each answer cost",
		Long: "Chat with a running server, and see what each answer cost.\n\n" +
			"Ctrl-C stops a reply, /new forgets the conversation, and Ctrl-D leaves.\n" +
			"From a pipe, all of the input is one message. The answer goes to standard output, and the rest to standard error.",
		Example: "  tacho chat\n" +
			"  tacho chat --system 'Answer in French.' --effort none\n" +
			"  TACHO_API_KEY=$TEAM_KEY tacho chat --url https://llm.example.com --model coder\n" +
			"  echo 'Why is the sky blue?' | tacho chat > answer.txt",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			server, err := target.client()
			if err != nil {
				return err
			}
			server.model, server.system, server.effort = model, system, effort
			c := &conversation{server: server, screen: newScreen(os.Stdout, os.Stderr)}
			if term.IsTerminal(int(os.Stdin.Fd())) {
				err = c.atTerminal(command.Context())
			} else {
				err = c.fromPipe(command.Context())
			}
			if err != nil {
				return errors.New(escapeControls(err.Error()))
			}
			return nil
		},
	}
	target.addTo(command, "the `KEY`")
	flags := command.Flags()
	flags.StringVar(&model, "model", "", "the `ID` of the model (default: the server's choice)")
	flags.StringVar(&system, "system", "", "the system prompt's `TEXT`, which /new keeps (default: the model's)")
	flags.StringVar(&effort, "effort", "", "the `LEVEL` of reasoning: none, low, medium or high (default: the model's)")
	return command
}

type conversation struct {
	server   client
	screen   *screen
	messages []message
}

func (c *conversation) fromPipe(ctx context.Context) error {
	text, err := userfile.Text(os.Stdin, maxInput)
	if err != nil {
		return fmt.Errorf("the input: %w", err)
	} else if strings.TrimSpace(text) == "" {
		return errors.New("the input is empty: pipe a message in, or run tacho chat at a terminal")
	}
	return c.say(ctx, strings.TrimRight(text, "\n"))
}

func (c *conversation) atTerminal(ctx context.Context) error {
	if err := c.server.checkServer(ctx); err != nil {
		return err
	}
	c.screen.note("Chatting with " + c.server.url.Redacted() + ". Ctrl-C stops a reply, /new starts afresh, and Ctrl-D leaves.")
	keys := newKeyboard(os.Stdin, os.Stderr)
	for {
		text, err := keys.read()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case strings.TrimSpace(text) == "":
		case strings.TrimSpace(text) == "/new":
			c.messages = nil
		default:
			// Nothing that can be typed here chooses another model.
			if err := c.say(ctx, text); errors.Is(err, errChooseModel) && len(c.messages) == 0 {
				return err
			} else if err != nil {
				c.screen.note(err.Error())
			}
		}
	}
}

// say shows the answer to a message. An exchange that brought no answer is forgotten, so that it can be tried again.
func (c *conversation) say(ctx context.Context, text string) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	question := message{"user", text}
	r, err := c.server.ask(ctx, append(c.messages, question), c.screen.show)
	c.screen.endLine()
	if r.content != "" {
		c.messages = append(c.messages, question, message{"assistant", r.content})
	}
	if ctx.Err() != nil {
		return errors.New("stopped")
	} else if err == nil {
		c.screen.note(r.summary())
	}
	return err
}
