package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// startLimit leaves time for a first download or conversion.
	startLimit   = 10 * time.Minute
	stopGrace    = 10 * time.Second
	pollInterval = 50 * time.Millisecond
	outputTail   = 4 << 10
)

// process is a server that a shell runs in a process group of its own.
type process struct {
	cmd *exec.Cmd
	// output is a file, so that the server's logging costs the client nothing.
	output *os.File
	// gone is closed when the shell and what it started have exited.
	gone chan struct{}
}

// withServer calls run while the target's server is up, starting and stopping it if it has a command.
func (t target) withServer(ctx context.Context, run func() error) error {
	if t.start == "" {
		return run()
	}
	if t.listening(ctx) {
		return fmt.Errorf("something already answers on %s: stop it, or leave out --start", t.url)
	}
	p, err := startProcess(t.start, "BENCH_DIR="+t.dir)
	if err != nil {
		return err
	}
	defer p.output.Close()

	err = t.awaitHealth(ctx, p)
	if err == nil {
		err = run()
	}
	err = errors.Join(err, p.stop(stopGrace))
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\nthe server's last output:\n%s", err, p.tail())
	}
	return err
}

func (t target) listening(ctx context.Context) bool {
	u, err := url.Parse(t.url)
	if err != nil {
		return false
	}
	dialer := net.Dialer{Timeout: time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

func (t target) awaitHealth(ctx context.Context, p *process) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, fmt.Errorf("%s/health was not 200 within %s", t.url, startLimit))
	defer cancel()
	for {
		if resp, err := t.send(ctx, http.MethodGet, "/health", nil); err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.gone:
			return fmt.Errorf("the server ended before it was healthy (%s)", p.cmd.ProcessState)
		case <-time.After(pollInterval):
		}
	}
}

func startProcess(command string, env ...string) (*process, error) {
	output, err := os.CreateTemp("", "tacho-bench-")
	if err != nil {
		return nil, err
	}
	os.Remove(output.Name())

	// The shell may exit before the server does, and only a parent can wait for a process. But both
	// inherit this pipe, which reaches its end when the last of them has exited.
	alive, held, err := os.Pipe()
	if err != nil {
		output.Close()
		return nil, err
	}
	defer held.Close()

	cmd := exec.Command("sh", "-c", command)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, []*os.File{held}
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		output.Close()
		alive.Close()
		return nil, err
	}
	p := &process{cmd: cmd, output: output, gone: make(chan struct{})}
	go func() {
		defer close(p.gone)
		defer alive.Close()
		_, _ = io.Copy(io.Discard, alive)
		_ = cmd.Wait()
	}()
	return p, nil
}

// stop ends the process group and waits for it, by force once the grace has passed.
func (p *process) stop(grace time.Duration) error {
	if p.signal(syscall.SIGTERM, grace) || p.signal(syscall.SIGKILL, stopGrace) {
		return nil
	}
	return fmt.Errorf("part of the server outlived its process group, %d", p.cmd.Process.Pid)
}

// signal reports whether the group is gone within the wait.
func (p *process) signal(sig syscall.Signal, wait time.Duration) bool {
	_ = syscall.Kill(-p.cmd.Process.Pid, sig) // It fails only if the group is gone already.
	select {
	case <-p.gone:
		return true
	case <-time.After(wait):
		return false
	}
}

func (p *process) tail() string {
	info, err := p.output.Stat()
	if err != nil {
		return err.Error()
	}
	text, _ := io.ReadAll(io.NewSectionReader(p.output, max(0, info.Size()-outputTail), outputTail))
	return strings.TrimSpace(string(text))
}
