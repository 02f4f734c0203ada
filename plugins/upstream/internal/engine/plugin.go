package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tacho/tacho/plugins/upstream/internal/route"
	"github.com/tacho/tacho/plugins/upstream/internal/server"
	"github.com/tacho/tacho/sdk"
)

// abilities claims all that a proxy can pass on. If the upstream lacks one, a request for it gets the upstream's
// refusal.
var abilities = sdk.Abilities{
	Chat: true, Infill: true, Constraints: true, Images: true, TokenPrompts: true, Logprobs: true, LogitBias: true, IgnoreEOS: true,
	Embedder: true, Reranker: true, FairShare: true,
}

// params declares service_tier. Tacho reads that key itself, so it would not arrive among the unknown keys.
var params = sdk.Schema{{Name: "service_tier", Doc: "Goes to a server of kind openai or tacho, unless it would raise the key's priority."}}

// Plugin describes the engine.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Name: "upstream", Version: "0.1.0", Options: schema, Params: params, AnyParams: true, Abilities: abilities,
		Inspect: func(_ context.Context, m sdk.ModelSpec) (sdk.Info, error) {
			o, err := readOptions(m)
			info := sdk.Info{Context: m.Context, Abilities: abilities}
			if err == nil && len(o.Command) == 0 {
				info.RAM, info.VRAM = sdk.Some[int64](0), sdk.Some[int64](0)
			}
			return info, err
		},
		Open: open,
	}
}

func open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	o, err := readOptions(r.Model)
	if err != nil {
		return nil, err
	}
	config := server.Config{
		Kind: o.Kind, Model: o.Model, Key: o.APIKey, Context: r.Model.Context, CacheReport: o.CacheReport, Redact: o.redactor(),
		Priority: o.Priority,
	}
	if o.Slots != nil {
		config.Slots = sdk.Some(*o.Slots)
	}
	b := &backend{rotate: o.Routing == roundRobin}
	if len(o.Command) > 0 {
		r.Progress("starting the upstream's command")
		var only *replica
		b.command, only, err = startCommand(ctx, o, config, r.Progress)
		b.replicas = []*replica{only}
	} else {
		b.replicas, err = connect(ctx, o.addresses, config)
	}
	if err != nil {
		return nil, err
	}
	b.router, b.info = route.New(len(b.replicas)), describe(b.replicas)
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	b.stopWatching = stop
	for _, replica := range b.replicas {
		go replica.watch(watching)
	}
	if b.command != nil {
		go b.command.exitWith(watching)
	}
	return b, nil
}

// connect succeeds if any replica answers. The others join when they do.
func connect(ctx context.Context, addresses []server.Address, config server.Config) ([]*replica, error) {
	var probes sync.WaitGroup
	replicas, failures := make([]*replica, len(addresses)), make([]error, len(addresses))
	for i, address := range addresses {
		replicas[i] = &replica{Server: server.New(address, config)}
		probes.Go(func() {
			if err := replicas[i].check(ctx); err != nil {
				failures[i] = fmt.Errorf("%s: %w", address, err)
			}
		})
	}
	if probes.Wait(); !slices.Contains(failures, nil) {
		return nil, errors.Join(failures...)
	}
	return replicas, nil
}

// describe returns the model's Info, with the smallest context that any replica has reported.
func describe(replicas []*replica) sdk.Info {
	info := sdk.Info{Abilities: abilities}
	var devices []string
	for _, r := range replicas {
		info.SharedCache = info.SharedCache || !r.KeepsScopesApart()
		if kind, context, known := r.Describe(); known {
			devices = append(devices, fmt.Sprintf("%s at %s", kind, r.Address))
			if context > 0 && (info.Context == 0 || context < info.Context) {
				info.Context = context
			}
		}
	}
	info.Device = strings.Join(devices, ", ")
	return info
}
