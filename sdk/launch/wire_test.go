package launch_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// sample returns the zero T or, if full, one with every field set, so that a field which a conversion forgets shows.
func sample[T any](full bool) (value T) {
	if !full {
		return value
	}
	n := 0
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		n++
		switch v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem(); {
		case v.CanInt():
			v.SetInt(int64(n))
		case v.CanUint():
			v.SetUint(uint64(n))
		case v.CanFloat():
			v.SetFloat(float64(n) + 0.5)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.Kind() == reflect.String, v.Kind() == reflect.Interface:
			v.Set(reflect.ValueOf(fmt.Sprint("text ", n)))
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case v.Kind() == reflect.Map:
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(key)
			fill(element)
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(key, element)
		default:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		}
	}
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func arrived[T any](full bool, got T) error {
	if want := sample[T](full); !reflect.DeepEqual(want, got) {
		return fmt.Errorf("%+v arrived\nin place of %+v", got, want)
	}
	return nil
}

func sampleEvents(full bool) []sdk.Event {
	return []sdk.Event{
		sample[sdk.Started](full), sdk.Started{Cached: sdk.Some(0)}, sample[sdk.Progress](full), sample[sdk.Scored](full), sample[sdk.Delta](full),
	}
}

// samplePlugin answers with samples, and fails a call whose arguments are not.
func samplePlugin(full bool) sdk.Plugin {
	return sdk.Plugin{
		Options: sample[sdk.Schema](full), Params: sdk.Schema{{}}, AnyParams: full, Abilities: sample[sdk.Abilities](full),
		Inspect: func(_ context.Context, m sdk.ModelSpec) (sdk.Info, error) {
			return sample[sdk.Info](full), arrived(full, m)
		},
		Prepare: func(_ context.Context, r sdk.OpenRequest) error { return arrived(full, r.Model) },
		Open:    func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return sampler{full: full}, nil },
	}
}

type sampler struct {
	backend
	full bool
}

func (s sampler) Score(_ context.Context, r *sdk.Request, scoring sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	err := errors.Join(arrived(s.full, *r), arrived(s.full, scoring))
	// nil arrives as an event of an unknown kind does.
	for _, e := range append(sampleEvents(s.full), nil) {
		err = errors.Join(err, emit(e))
	}
	return sample[sdk.Result](s.full), err
}

func (s sampler) Embed(_ context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	return sample[sdk.Embeddings](s.full), arrived(s.full, *r)
}

func (s sampler) Rerank(_ context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	return sample[sdk.Ranking](s.full), arrived(s.full, *r)
}

func (s sampler) Stats(context.Context) (sdk.Stats, error)      { return sample[sdk.Stats](s.full), nil }
func (s sampler) LimitCache(_ context.Context, ram int64) error { return arrived(s.full, ram) }
func (s sampler) Close(context.Context) error                   { return new(sample[sdk.Error](s.full)) }

func TestEveryFieldCrosses(t *testing.T) {
	for kind, full := range map[string]bool{"full": true, "empty": false} {
		ctx, p := t.Context(), start(t, "SAMPLES="+kind).Plugin
		declared, got := samplePlugin(full), p
		declared.Inspect, declared.Prepare, declared.Open, got.Inspect, got.Prepare, got.Open = nil, nil, nil, nil, nil, nil
		require.Equal(t, declared, got)

		info, err := p.Inspect(ctx, sample[sdk.ModelSpec](full))
		require.NoError(t, errors.Join(err, arrived(full, info)))
		require.NoError(t, p.Prepare(ctx, sdk.OpenRequest{Model: sample[sdk.ModelSpec](full)}))
		require.ErrorContains(t, p.Prepare(ctx, sdk.OpenRequest{Model: sample[sdk.ModelSpec](!full)}), "arrived")
		b, err := p.Open(ctx, sdk.OpenRequest{})
		require.NoError(t, err)

		var events []sdk.Event
		result, err := b.(sdk.Scorer).Score(ctx, new(sample[sdk.Request](full)), sample[sdk.Scoring](full), func(e sdk.Event) error {
			events = append(events, e)
			return nil
		})
		require.NoError(t, errors.Join(err, arrived(full, result)))
		require.Equal(t, sampleEvents(full), events)

		embeddings, err := b.(sdk.Embedder).Embed(ctx, new(sample[sdk.EmbedRequest](full)))
		require.NoError(t, errors.Join(err, arrived(full, embeddings)))
		ranking, err := b.(sdk.Reranker).Rerank(ctx, new(sample[sdk.RerankRequest](full)))
		require.NoError(t, errors.Join(err, arrived(full, ranking)))
		stats, err := b.(sdk.StatsReporter).Stats(ctx)
		require.NoError(t, errors.Join(err, arrived(full, stats)))
		require.NoError(t, b.(sdk.CacheLimiter).LimitCache(ctx, sample[int64](full)))
		require.Equal(t, new(sample[sdk.Error](full)), b.Close(ctx))
	}
}
