package launch

import "context"

// Orphan lets the engine see what it would if this process were killed, and waits for it to exit.
// It is for tests. Call Kill afterwards.
func (p *Process) Orphan(ctx context.Context) error {
	p.program.orphaned.Store(true)
	defer p.program.kill()
	if err := p.lifeline.Close(); err != nil {
		return err
	}
	select {
	case <-p.program.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
