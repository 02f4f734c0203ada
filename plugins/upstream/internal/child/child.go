// Package child runs a server's command so that none of its processes outlives this one. Start at [Start].
//
// The command's parent is a keeper process, which is this program started again. The keeper is outside the engine's
// process group and watches a pipe, so it can still clean up after the engine, Tacho or both were killed.
package child

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// Child is a running command.
type Child struct {
	lifeline io.Closer
	exited   chan struct{}
}

// Start runs a command, and gives output each line that it prints. The last line says how it ended.
func Start(command []string, output func(line string)) (*Child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	keeper := exec.Command(self, append([]string{keepArgument}, command...)...)
	keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// These are for this process alone, and would mislead a command that has plugins of its own.
	keeper.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PLUGIN_") || strings.HasPrefix(variable, "TACHO_PLUGIN=") ||
			strings.HasPrefix(variable, "TACHO_LIFELINE_FD=")
	})
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	printed, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	keeper.Stderr = keeper.Stdout
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	c := &Child{lifeline, make(chan struct{})}
	go func() {
		defer close(c.exited)
		eachLine(printed, output)
		_ = keeper.Wait()
	}()
	return c, nil
}

// Exited is closed when the command and all that it started have ended.
func (c *Child) Exited() <-chan struct{} { return c.exited }

// Stop asks for the end of all the command's processes, without waiting for it.
func (c *Child) Stop() { _ = c.lifeline.Close() }

// eachLine calls use for each line that is not blank. A very long line is cut short.
func eachLine(r io.Reader, use func(string)) {
	lines, rest := bufio.NewReaderSize(r, 64<<10), false
	for {
		line, err := lines.ReadSlice('\n')
		if text := strings.TrimSpace(string(line)); text != "" && !rest {
			use(text)
		}
		if rest = errors.Is(err, bufio.ErrBufferFull); err != nil && !rest {
			return
		}
	}
}
