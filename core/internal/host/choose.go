package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// Choice is the engine for a model, and what it made of the headers. After an error only Engine is set, and
// not even that if no engine can run the model.
type Choice struct {
	Engine string
	// Process is running, and the caller's to kill.
	Process *Process
	Info    sdk.Info
}

// Choose has the named engine inspect a model. With no name it asks the default engines in turn, and the
// first that does not disown the model has the last word, so that a damaged model gets its own engine's message.
func (l Launcher) Choose(ctx context.Context, engine string, spec sdk.ModelSpec) (Choice, error) {
	if engine == "" {
		return l.find(ctx, spec)
	}
	c, err := l.inspect(ctx, engine, spec)
	if !disowns(err) || !slices.Contains(config.DefaultEngines, engine) {
		return c, err
	}
	// The advice must name only an engine that can run it.
	other, otherErr := l.find(ctx, sdk.ModelSpec{Source: spec.Source})
	if otherErr != nil {
		return c, otherErr
	}
	l.Done(other)
	return c, fmt.Errorf("%w; use engine = %q, which can run it", err, other.Engine)
}

func (l Launcher) find(ctx context.Context, spec sdk.ModelSpec) (Choice, error) {
	var causes, named []string
	for _, name := range config.DefaultEngines {
		c, err := l.inspect(ctx, name, spec)
		if !disowns(err) {
			return c, err
		}
		causes, named = append(causes, err.Error()), append(named, fmt.Sprintf("On %s: %v", name, err))
	}
	if len(slices.Compact(causes)) == 1 {
		named = causes[:1]
	}
	return Choice{}, sdk.Errorf(sdk.Unsupported, "no engine can run this model as it is; use a GGUF file of it. %s", strings.Join(named, ". "))
}

// Fetch is [Launcher.Choose] on a snapshot, and then downloads the files that the engine needs.
func (l Launcher) Fetch(ctx context.Context, engine string, snapshot *hub.Snapshot, spec sdk.ModelSpec) (Choice, error) {
	spec.Source = snapshot.Source
	c, err := l.Choose(ctx, engine, spec)
	if err != nil {
		return c, snapshot.Explain(err)
	}
	if err := snapshot.Fetch(ctx, c.Info.Files); err != nil {
		c.Process.Kill()
		return Choice{Engine: c.Engine}, err
	}
	return c, nil
}

// disowns recognises a refusal that blames the choice of engine, and not the model.
func disowns(err error) bool {
	e, ok := errors.AsType[*sdk.Error](err)
	return ok && e.Kind == sdk.Unsupported && e.Param == "engine"
}

func (l Launcher) inspect(ctx context.Context, engine string, spec sdk.ModelSpec) (_ Choice, err error) {
	process := l.takeIdle(engine)
	if process == nil {
		if process, err = l.Start(ctx, engine); err != nil {
			return Choice{Engine: engine}, err
		}
	}
	// The options may be meant for the next engine, and none sees values that fail its schema.
	misfit := checkOptions(engine, process.Plugin.Options, spec.Options)
	if misfit != nil {
		spec.Options = nil
	}
	info, err := process.Plugin.Inspect(ctx, spec)
	if err = cmp.Or(err, misfit); err != nil {
		if disowns(err) {
			l.Done(Choice{Engine: engine, Process: process})
		} else {
			process.Abandon(err)
		}
		return Choice{Engine: engine}, err
	}
	return Choice{engine, process, info}, nil
}

// checkOptions catches what the config could not, for a model that was not on this machine then.
func checkOptions(engine string, schema sdk.Schema, options sdk.Values) error {
	for name, value := range options {
		field, known := schema.Lookup(name)
		if !known {
			return fmt.Errorf("its engine is %q, which has no option %q", engine, name)
		}
		if err := field.Check(value); err != nil {
			return fmt.Errorf("its engine is %q, whose option %s %w", engine, name, err)
		}
	}
	return nil
}
