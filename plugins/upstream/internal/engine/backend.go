package engine

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/upstream/internal/route"
	"github.com/tacho/tacho/sdk"
)

type backend struct {
	info     sdk.Info
	replicas []*replica
	router   *route.Router
	rotate   bool
	// command is nil unless the engine started the server.
	command      *command
	stopWatching context.CancelFunc
}

var _ interface {
	sdk.Backend
	sdk.Embedder
	sdk.Reranker
} = (*backend)(nil)

func (b *backend) Info() sdk.Info { return b.info }

func (b *backend) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (result sdk.Result, err error) {
	var prefixes []route.Prefix
	if len(b.replicas) > 1 && !b.rotate {
		prefixes = route.Prefixes(r)
	}
	// Until the first token another replica may take over, so what this one says of its prefill is held back.
	var (
		held     []sdk.Event
		admitted time.Time
	)
	release := func() error {
		events := held
		held = nil
		for _, e := range events {
			if err := emit(e); err != nil {
				return err
			}
		}
		return nil
	}
	err = b.try(ctx, r.ID, prefixes, func(to *replica) (final bool, err error) {
		held = nil
		result, err = to.Generate(ctx, r, func(e sdk.Event) error {
			if _, ok := e.(sdk.Started); ok {
				admitted = time.Now()
			}
			_, output := e.(sdk.Delta)
			if held = append(held, e); !output && len(b.replicas) > 1 {
				return nil
			}
			final = true
			return release()
		})
		return final, err
	})
	if err != nil && len(held) > 0 {
		// Tacho works out when a prefill began from its progress, so the progress must be as of now.
		progress, _ := held[len(held)-1].(sdk.Progress)
		held = append(held[:1], sdk.Progress{Processed: max(progress.Processed, result.Usage.Cached.Or(0)), Elapsed: time.Since(admitted)})
	}
	if failed := release(); err == nil {
		err = failed
	}
	if err != nil && ctx.Err() != nil {
		result.Finish, err = sdk.Finish{Reason: sdk.FinishCancelled}, nil
	}
	return result, err
}

func (b *backend) Embed(ctx context.Context, r *sdk.EmbedRequest) (e sdk.Embeddings, err error) {
	err = b.try(ctx, r.ID, nil, func(to *replica) (final bool, err error) {
		e, err = to.Embed(ctx, r)
		return false, err
	})
	return e, err
}

func (b *backend) Rerank(ctx context.Context, r *sdk.RerankRequest) (ranking sdk.Ranking, err error) {
	err = b.try(ctx, r.ID, nil, func(to *replica) (final bool, err error) {
		ranking, err = to.Rerank(ctx, r)
		return false, err
	})
	return ranking, err
}

// try gives each replica at most one attempt. It stops when one succeeds, has sent output (final), or refuses the
// request itself.
func (b *backend) try(ctx context.Context, id string, prefixes []route.Prefix, attempt func(*replica) (final bool, err error)) error {
	var untried []int
	for i, r := range b.replicas {
		if _, _, known := r.Describe(); known {
			untried = append(untried, i)
		}
	}
	for {
		chosen := b.choose(prefixes, untried)
		final, err := attempt(b.replicas[chosen])
		if b.router.Done(chosen); err == nil || ctx.Err() != nil {
			return err
		}
		switch sdk.AsError(err).Kind {
		case sdk.Invalid, sdk.ContextLength, sdk.Unsupported:
			return err
		case sdk.Unavailable:
			b.replicas[chosen].mark(err)
		}
		if untried = slices.DeleteFunc(untried, func(i int) bool { return i == chosen }); final || len(untried) == 0 {
			return err
		}
		hclog.Default().Warn("trying another replica", "id", id, "failed", b.replicas[chosen].Address.String(), "error", err.Error())
	}
}

// choose picks a replica that is down only if there is no other. It may have recovered, or only be slow to answer its
// checks.
func (b *backend) choose(prefixes []route.Prefix, untried []int) int {
	candidates := slices.DeleteFunc(slices.Clone(untried), func(i int) bool { return b.replicas[i].down.Load() })
	if len(candidates) == 0 {
		candidates = untried
	}
	if b.rotate {
		return b.router.Rotate(candidates)
	}
	return b.router.Pick(prefixes, candidates)
}

func (b *backend) Close(ctx context.Context) error {
	b.stopWatching()
	for _, r := range b.replicas {
		r.Close()
	}
	if b.command != nil {
		return b.command.stop(ctx)
	}
	return nil
}
