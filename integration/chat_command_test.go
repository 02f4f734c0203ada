package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

func TestChatFromAPipe(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, scriptedModel(t)+`key "k" { secret = "hush" }`)
	chat := func(input string, args ...string) outcome {
		return outcomeOf(t, tacho(t, append([]string{"chat"}, args...)...), input,
			"TACHO_API_KEY=hush", "TACHO_LISTEN="+strings.TrimPrefix(s.url, "http://"))
	}
	o := chat("\uFEFFcafé\r\n\x1b]0;title\a \u009b2J\r\n")
	require.Equal(t, `café\x1b]0;title\x07\x9b2J`+"\n", o.stdout)
	require.Regexp(t, `^first token \S+ \| prompt 3 tok \| reply 20 tok( at \S+)?\n$`, o.stderr)
	require.Zero(t, o.code)

	for message, o := range map[string]outcome{
		"the input is empty":     chat("\n"),
		"TACHO_API_KEY":          chat("a", "--api-key", "wrong", "--url", s.url+"/v1/"),
		"404 Not Found":          chat("a", "--model", "\x1b[2J"),
		"failed on this request": chat("a FAIL"),
		"--url must look like ":  chat("a", "--url", "ftp://127.0.0.1"),
	} {
		require.Contains(t, o.stderr, message)
		require.NotContains(t, o.stderr, "\x1b")
		require.Equal(t, 1, o.code, message)
	}
	s.stop()
	require.Contains(t, chat("a").stderr, "no server answers at "+s.url)
}

func TestChatWithASystemPromptAndAnEffort(t *testing.T) {
	t.Parallel()
	template := writeFile(t, filepath.Join(t.TempDir(), "t.jinja"), "{% for m in messages %}{{ m.role }}={{ m.content }};{% endfor %}{{ reasoning_effort }}")
	s := serveConfig(t, fmt.Sprintf("model \"m\" {\nengine = \"scripted\"\nsource = %q\nchat_template = %q\n}", t.TempDir(), template))
	require.Equal(t, "system=terse;user=hi;low\n", outcomeOf(t, tacho(t, "chat", "--url", s.url, "--system", "terse", "--effort", "low"), "hi").stdout)
	require.Equal(t, "user=hi;\n", outcomeOf(t, tacho(t, "chat", "--url", s.url), "hi").stdout)
}

func TestChatEndsIfItMustBeToldTheModel(t *testing.T) {
	t.Parallel()
	block := "model %q {\nengine = \"scripted\"\nsource = %q\n}\n"
	s := serveConfig(t, fmt.Sprintf(block+block, "a", t.TempDir(), "b", t.TempDir()))
	for _, model := range []string{"", "c"} {
		chat, terminal := atTerminal(t, "chat", "--url", s.url, "--model", model)
		chat.await(t, "> ")
		_, err := terminal.WriteString("hi\r")
		require.NoError(t, err)
		chat.await(t, `(?s)the models are a, b.*with --model`)
		<-chat.exited
		require.Equal(t, 1, chat.cmd.ProcessState.ExitCode())
	}
}

func atTerminal(t *testing.T, args ...string) (*server, *os.File) {
	program := &server{cmd: tacho(t, args...), exited: make(chan struct{})}
	terminal, err := pty.StartWithSize(program.cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	go func() {
		_, _ = io.Copy(program, terminal)
		_ = program.cmd.Wait()
		close(program.exited)
	}()
	return program.stopWithTest(t), terminal
}

func TestChatAtATerminal(t *testing.T) {
	t.Parallel()
	hold := filepath.Join(t.TempDir(), "hold")
	template := writeFile(t, filepath.Join(t.TempDir(), "t.jinja"), "{% for m in messages %}[ {{ m.content }} ]{% endfor %}")
	s := serveConfig(t, fmt.Sprintf("model \"m\" {\nengine = \"scripted\"\nsource = %q\nchat_template = %q\n}", filepath.Dir(hold), template))
	s.ok(t, chatRoute, say("load"))
	writeFile(t, hold, "")

	chat, terminal := atTerminal(t, "chat", "--url", s.url)
	prompts := 0
	typeAtPrompt := func(keys string) {
		prompts++
		chat.awaitCount(t, "\x1b[?2004h> ", prompts)
		_, err := terminal.WriteString(keys)
		require.NoError(t, err)
	}

	typeAtPrompt("one WAIT\r")
	chat.await(t, `\[one`)
	_, err := terminal.WriteString("\x03")
	require.NoError(t, err)
	s.await(t, "outcome=cancelled")
	require.NoError(t, os.Remove(hold))
	typeAtPrompt("FAIL\r")
	chat.await(t, `(?s)stopped.*\[one\]\[\[one\]\[\r\n.*the beads fell off`)
	typeAtPrompt("/new\r")
	typeAtPrompt("BUSY\x15x: \x1b[200~a\rb\x1b[201~ c\r")
	chat.await(t, `2004l\[x:abc\]\r\n.*first token`)
	typeAtPrompt("d\r")
	chat.await(t, `2004l\[x:abc\]\[\[x:abc\]\]\[d\]\r\n`)
	typeAtPrompt("\x04")
	<-chat.exited
	require.Zero(t, chat.cmd.ProcessState.ExitCode())
}
