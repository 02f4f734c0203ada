package launch

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

func TestLinesAreBounded(t *testing.T) {
	var lines []string
	w := &lineWriter{take: func(line []byte) { lines = append(lines, string(line)) }}
	long := strings.Repeat("x", 5*maxLineBytes+7)
	for piece := range slices.Chunk([]byte("one\n\ntwo\n"+long+"\nend"), 3*maxLineBytes/2) {
		_, _ = w.Write(piece)
	}
	w.flush()
	require.Equal(t, []string{"one", "two", "end"}, []string{lines[0], lines[1], lines[len(lines)-1]})
	require.Equal(t, long, strings.Join(lines[2:len(lines)-1], ""))
	for _, line := range lines {
		require.LessOrEqual(t, len(line), maxLineBytes)
	}
}

func TestOutputStaysText(t *testing.T) {
	for printed, logged := range map[string]string{
		`{"@level":"warn","@message":"hot","@timestamp":1,"b":10000000,"a":"x y"}`: `[WARN]  hot: a="x y" b=10000000`,
		`{"@level":"info","@message":"a\n[ERROR] b","k\r":["\u001b"]}`:             `[INFO]  a\n[ERROR] b: k\r="[\x1b]"`,
		`{"@level":"info","@message":1}`:                                           `[DEBUG] {"@level":"info","@message":1}`,
		"é\x1b[2J\r":                                                               `[DEBUG] é\x1b[2J\r`,
		"panic: oh\ngoroutine 1":                                                   "[ERROR] panic: oh\n[ERROR] goroutine 1",
	} {
		var log, raw strings.Builder
		o := newOutput(Command{Stderr: &raw, Log: hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, Output: &log, DisableTime: true})})
		_, _ = io.WriteString(&lineWriter{take: o.line}, printed+"\n")
		require.Equal(t, logged+"\n", log.String())
		require.Equal(t, printed+"\n", raw.String())
	}
}
