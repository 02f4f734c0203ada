package sdk

import (
	"context"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// program runs an engine for go-plugin, which sees nothing of its output but the handshake.
// Left to itself, go-plugin stops reading at a long line, panics at a log line whose message is no string,
// and takes an engine for alive while a child holds its pipes.
type program struct {
	cmd       *exec.Cmd
	handshake *io.PipeReader
	announce  *io.PipeWriter
	// firstLine was meant to be the handshake. Read it only once the process has ended.
	firstLine string
	// ended is closed when the process has ended, and its group has been killed.
	ended  chan struct{}
	output *output
}

// newProgram prepares a program, which is killed if ctx ends.
func newProgram(ctx context.Context, c Command) *program {
	p := &program{
		cmd: exec.CommandContext(ctx, c.Args[0], c.Args[1:]...), output: newOutput(c),
		ended: make(chan struct{}),
	}
	p.handshake, p.announce = io.Pipe()
	// In the host's process group, a signal to the group would kill it before requests drain.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// This is how long a dead engine's child can hold its pipes.
	p.cmd.WaitDelay = time.Second
	return p
}

func (p *program) Start(context.Context) error {
	stdout := &lineWriter{take: func(line []byte) {
		if p.firstLine != "" {
			p.output.line(line)
			return
		}
		p.firstLine = string(line)
		_, _ = p.announce.Write(line)
		_ = p.announce.Close()
	}}
	stderr := &lineWriter{take: p.output.line}
	p.cmd.Stdout, p.cmd.Stderr = stdout, stderr
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = p.cmd.Wait()
		p.kill()
		stdout.flush()
		stderr.flush()
		_ = p.announce.Close()
		close(p.ended)
	}()
	return nil
}

func (p *program) kill() {
	select {
	case <-p.ended: // Its id may be another's by now.
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		_ = p.cmd.Process.Kill() // It may have left its group.
	}
}

func (p *program) Kill(context.Context) error {
	p.kill()
	return nil
}

func (p *program) Wait(context.Context) error {
	<-p.ended
	return nil
}

func (p *program) ID() string {
	if p.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(p.cmd.Process.Pid)
}

func (p *program) Name() string                  { return p.cmd.Path }
func (p *program) Stdout() io.ReadCloser         { return p.handshake }
func (*program) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*program) Diagnose(context.Context) string { return "" }

func (*program) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*program) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
