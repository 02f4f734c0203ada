package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/upstream/internal/server"
)

const (
	probeTimeout = 10 * time.Second
	// A replica is checked each second while it is down, and at every fifth such tick while it is up.
	tick         = time.Second
	healthyTicks = 5
)

// replica is a server and its health.
type replica struct {
	*server.Server
	down atomic.Bool
}

func (r *replica) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return r.Probe(ctx)
}

func (r *replica) check(ctx context.Context) error {
	err := r.probe(ctx)
	if ctx.Err() == nil {
		r.mark(err)
	}
	return err
}

// mark takes the replica down for a reason, or brings it up with nil.
func (r *replica) mark(reason error) {
	switch wasDown := r.down.Swap(reason != nil); {
	case reason != nil && !wasDown:
		hclog.Default().Warn("an upstream is down", "url", r.Address.String(), "error", reason.Error())
	case reason == nil && wasDown:
		hclog.Default().Info("an upstream is up", "url", r.Address.String())
	}
}

func (r *replica) watch(ctx context.Context) {
	for ticks := 1; ; ticks++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tick):
		}
		if r.down.Load() || ticks%healthyTicks == 0 {
			_ = r.check(ctx)
		}
	}
}
