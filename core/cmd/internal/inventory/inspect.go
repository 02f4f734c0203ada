package inventory

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
)

// A listing reads headers with this many engines at once, and for at most this long, since a folder may hold thousands
// of models.
const inspectors, inspectFor = 4, 10 * time.Second

// inspectAll returns a note for each model whose files an engine refuses, or has had no time for.
func (v *Inventory) inspectAll(ctx context.Context) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, inspectFor)
	defer cancel()
	names := slices.Sorted(maps.Keys(v.config.Models))
	notes := make([]string, len(names))
	var working sync.WaitGroup
	for first := range inspectors {
		working.Go(func() {
			launcher := host.Launcher{Blocks: v.config.Engines, Log: hclog.NewNullLogger(), Idle: host.Idle{}}
			defer launcher.Idle.Close()
			for i := first; i < len(names); i += inspectors {
				notes[i] = v.inspect(ctx, launcher, v.config.Models[names[i]])
			}
		})
	}
	working.Wait()
	byName := map[string]string{}
	for i, name := range names {
		byName[name] = notes[i]
	}
	return byName
}

func (v *Inventory) inspect(ctx context.Context, launcher host.Launcher, m config.Model) (note string) {
	const late = "not checked"
	source, err := hub.ParseSource(m.Source, v.config.Dir)
	// Another engine might use the network.
	if err != nil || m.Unchecked != nil || m.Engine != "" && !slices.Contains(config.DefaultEngines, m.Engine) {
		return ""
	} else if ctx.Err() != nil {
		return late
	}
	snapshot, err := v.hub.Cached(ctx, source)
	if err != nil {
		return "" // measure reports the error.
	}
	chosen, err := launcher.Choose(ctx, m, snapshot.Source)
	switch {
	case err == nil:
		launcher.Release(chosen)
		return ""
	case ctx.Err() != nil:
		return late
	}
	return "error: " + strings.TrimPrefix(err.Error(), m.Source+": ")
}
