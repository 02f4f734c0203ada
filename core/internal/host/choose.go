package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/config"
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
	spec.Draft.MTP = false // The head may be yet to download, so that is for the load to insist on.
	if engine != "" && !slices.Contains(config.DefaultEngines, engine) {
		return l.inspect(ctx, engine, spec)
	}
	c, refusals, err := l.ask(ctx, engine, spec)
	if refusals != nil {
		return Choice{Engine: engine}, l.advise(ctx, engine, spec.Source, refusals)
	}
	return c, err
}

// ask returns the answer of the named engine, or of the first default one that does not disown the model.
// If all disown it, there are only their refusals.
func (l Launcher) ask(ctx context.Context, engine string, spec sdk.ModelSpec) (_ Choice, refusals []error, _ error) {
	names := config.DefaultEngines
	if engine != "" {
		names = []string{engine}
	}
	for _, name := range names {
		c, err := l.inspect(ctx, name, spec)
		if !disowns(err) {
			return c, nil, err
		}
		refusals = append(refusals, err)
	}
	return Choice{}, refusals, nil
}

// advise adds to a refusal only what an engine has agreed to run: the model elsewhere, or without its weight type.
func (l Launcher) advise(ctx context.Context, engine string, source sdk.Source, refusals []error) error {
	refusal, other := refusals[0], ""
	if engine != "" {
		if other, refusals = l.whoRuns(ctx, "", source); other != "" {
			return fmt.Errorf("%w; use engine = %q, which can run it", refusal, other)
		}
	}
	if weightType := source.Type; weightType != "" && refusals != nil {
		source.Type = ""
		if other, refusals = l.whoRuns(ctx, "", source); other != "" {
			advice := "leave out :" + weightType
			if engine != "" && engine != other {
				advice += fmt.Sprintf(" and use engine = %q", other)
			}
			return fmt.Errorf("%w; to run it on %s as it is stored, %s", refusal, other, advice)
		}
	}
	if refusals == nil { // Another engine's failure is not the cause.
		return refusal
	}
	return noEngine(refusals)
}

// whoRuns names the engine that accepts a source. If none does it returns their refusals, unless one failed.
func (l Launcher) whoRuns(ctx context.Context, engine string, source sdk.Source) (string, []error) {
	c, refusals, err := l.ask(ctx, engine, sdk.ModelSpec{Source: source})
	if err != nil || refusals != nil {
		return "", refusals
	}
	l.Done(c)
	return c.Engine, nil
}

// noEngine takes the refusals of the default engines, and gives a cause that they share only once.
func noEngine(refusals []error) error {
	var causes, named []string
	for i, err := range refusals {
		causes, named = append(causes, err.Error()), append(named, fmt.Sprintf("On %s: %v", config.DefaultEngines[i], err))
	}
	if len(slices.Compact(causes)) == 1 {
		named = causes[:1]
	}
	return sdk.Errorf(sdk.Unsupported, "no engine can run this model as it is; use a GGUF file of it. %s", strings.Join(named, ". "))
}

// InspectDraft has a model's engine inspect its draft, as both run in one process. The spec is the model's.
// The Info is the draft's own, and is empty for a head.
func (l Launcher) InspectDraft(ctx context.Context, engine string, spec sdk.ModelSpec, draft sdk.Source) (sdk.Info, error) {
	model, alone := spec.Source, spec
	alone.Source, alone.Draft = draft, sdk.Draft{NoMTP: true}
	c, err := l.inspect(ctx, engine, alone)
	if err == nil {
		l.Done(c)
	} else if engine == headsEngine && !disowns(err) {
		spec.Draft.Source = draft
		return sdk.Info{}, l.inspectHead(ctx, spec)
	}
	if !disowns(err) || !slices.Contains(config.DefaultEngines, engine) {
		return c.Info, err
	}
	if other, _ := l.whoRuns(ctx, "", draft); other != "" {
		if both, _ := l.whoRuns(ctx, other, model); both != "" {
			return c.Info, fmt.Errorf("%w; use engine = %q, which can run both the model and its draft", err, both)
		}
	}
	return c.Info, fmt.Errorf("%w; use a draft that runs on %s, as the model does", err, engine)
}

// headsEngine takes a head for a draft. That is no model, and can be inspected only beside one.
const headsEngine = "ggml"

func (l Launcher) inspectHead(ctx context.Context, spec sdk.ModelSpec) error {
	c, err := l.inspect(ctx, headsEngine, spec)
	if err != nil {
		// Callers say that it is the draft's fault.
		return sdk.Errorf(sdk.AsError(err).Kind, "%s", strings.TrimPrefix(err.Error(), "the draft model: "))
	}
	l.Done(c)
	return nil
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
	spec.Options = config.Model{Options: spec.Options, SharedOptions: l.SharedOptions}.OptionsFor(process.Plugin.Options)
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
