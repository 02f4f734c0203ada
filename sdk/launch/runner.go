package launch

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// program runs an engine for go-plugin, which sees nothing of its output but the handshake.
// Left to itself, go-plugin stops reading at a long line, panics at a log line whose message is no string,
// and takes an engine for alive while a child holds its pipes.
type program struct {
	cmd    *exec.Cmd
	output *output
	// pipes are this end of standard output and error.
	pipes     []*os.File
	handshake *io.PipeReader
	announce  *io.PipeWriter
	// firstLine was meant to be the handshake. Read it only once the program has ended.
	firstLine string
	// orphaned says that the engine must kill its own children, as it would if the host had died.
	orphaned atomic.Bool
	// ended is closed when the process has ended and its output has been read.
	ended chan struct{}
}

// newProgram prepares a program, which is killed if ctx ends.
func newProgram(ctx context.Context, c Command) *program {
	p := &program{cmd: exec.CommandContext(ctx, c.Args[0], c.Args[1:]...), output: newOutput(c), ended: make(chan struct{})}
	p.handshake, p.announce = io.Pipe()
	// In the host's process group, a signal to the group would kill it before requests drain.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return p
}

func (p *program) Start(context.Context) error {
	var reading sync.WaitGroup
	for to, take := range map[*io.Writer]func([]byte){&p.cmd.Stdout: p.stdoutLine, &p.cmd.Stderr: p.output.line} {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return err
		}
		defer theirs.Close()
		*to, p.pipes = theirs, append(p.pipes, ours)
		reading.Go(func() {
			defer ours.Close()
			lines := &lineWriter{take: take}
			_, _ = io.Copy(lines, ours)
			lines.flush()
		})
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		if _ = p.cmd.Wait(); !p.orphaned.Load() {
			p.kill()
		}
		reading.Wait()
		_ = p.announce.Close()
		close(p.ended)
	}()
	return nil
}

func (p *program) stdoutLine(line []byte) {
	if p.firstLine != "" {
		p.output.line(line)
		return
	}
	p.firstLine = string(line)
	_, _ = p.announce.Write(line)
	_ = p.announce.Close()
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // It may have left its group.
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	// A child in another group could hold these open for ever.
	for _, pipe := range p.pipes {
		_ = pipe.SetReadDeadline(time.Now().Add(time.Second))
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
