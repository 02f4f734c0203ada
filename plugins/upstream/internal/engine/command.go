package engine

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/upstream/internal/child"
	"github.com/tacho/tacho/plugins/upstream/internal/server"
	"github.com/tacho/tacho/sdk"
)

const keptLines = 10

// command is a server that the engine started.
type command struct {
	*child.Child
	mu    sync.Mutex
	lines []string
}

// startCommand returns once the server is ready, and leaves nothing running if it fails.
func startCommand(ctx context.Context, o *options, config server.Config, progress func(string)) (*command, *replica, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, fmt.Errorf("finding a free port: %w", err)
	}
	_ = listener.Close()
	address, _ := server.ParseAddress(listener.Addr().String())
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	var args []string
	for _, arg := range o.Command {
		args = append(args, strings.ReplaceAll(arg, portPlaceholder, port))
	}
	c := &command{}
	if c.Child, err = child.Start(args, func(line string) { c.record(config.Redact(line)) }); err != nil {
		return nil, nil, fmt.Errorf("starting the command: %w", err)
	}
	r := &replica{Server: server.New(address, config)}
	if err := c.await(ctx, r, o.startTimeout, progress); err != nil {
		_ = c.stop(ctx)
		return nil, nil, err
	}
	return c, r, nil
}

func (c *command) await(ctx context.Context, r *replica, timeout time.Duration, progress func(string)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Tacho kills an engine that is silent for too long during a load. Reporting progress leaves that decision to
	// start_timeout.
	minutes := time.NewTicker(time.Minute)
	defer minutes.Stop()
	for {
		err := r.probe(ctx)
		if err == nil || sdk.AsError(err).Kind == sdk.Invalid {
			return err
		}
		select {
		case <-c.Exited():
			return sdk.Errorf(sdk.Unavailable, "the command ended before it was ready. Its last output:\n%s", c.output())
		case <-ctx.Done():
			return sdk.Errorf(sdk.Unavailable, "the command was not ready within its start_timeout of %v: %v. Its last output:\n%s",
				timeout, err, c.output())
		case <-minutes.C:
			progress("waiting for the upstream's command")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c *command) record(line string) {
	hclog.Default().Debug("the command printed", "line", line)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines = append(c.lines[max(len(c.lines)+1-keptLines, 0):], line)
}

func (c *command) output() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.lines, "\n")
}

// exitWith ends the engine if the command ends before ctx, so that Tacho starts both again, with its own back-off.
func (c *command) exitWith(ctx context.Context) {
	if <-c.Exited(); ctx.Err() == nil {
		hclog.Default().Error("the upstream's command ended", "last_output", c.output())
		os.Exit(1)
	}
}

func (c *command) stop(ctx context.Context) error {
	c.Stop()
	select {
	case <-c.Exited():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
