package sdk

import (
	"context"
	"syscall"
	"time"
)

// Orphan lets the engine see what it would if this process were killed, and waits for it to exit.
// It is for tests. Call Kill afterwards.
func (p *Process) Orphan(ctx context.Context) error {
	if err := p.lifeline.Close(); err != nil {
		return err
	}
	for p.program.cmd.Process.Signal(syscall.Signal(0)) == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}
