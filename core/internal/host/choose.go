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

// Choice is a model's engine, and what that engine read in the model's headers. After an error only Engine is set, and
// it is empty if no engine can run the model.
type Choice struct {
	Engine string
	// Process is running. The caller must kill it, or pass the Choice to [Launcher.Release].
	Process *Process
	Info    sdk.Info
}

// query is a model to inspect. The spec's options are chosen for each engine from those of the model.
type query struct {
	sdk.ModelSpec
	model config.Model
}

func newQuery(m config.Model, source sdk.Source) query {
	q := query{m.Spec(), m}
	q.Source = source
	return q
}

// Choose has the model's engine inspect source, which is the model's source on this machine. If the model names no
// engine, it tries the default engines in order, and moves on only from one that says that it is the wrong engine. So a
// damaged model gets the error of its own engine.
func (l Launcher) Choose(ctx context.Context, m config.Model, source sdk.Source) (Choice, error) {
	engine, spec := m.Engine, newQuery(m, source)
	spec.Draft.MTP = false // The MTP head may not be downloaded yet, so only the load requires it.
	if engine != "" && !slices.Contains(config.DefaultEngines, engine) {
		return l.inspect(ctx, engine, spec)
	}
	c, refusals, err := l.tryEngines(ctx, engine, spec)
	if refusals != nil {
		return Choice{Engine: engine}, l.advise(ctx, engine, spec.Source, refusals)
	}
	return c, err
}

// tryEngines returns the answer of the named engine or, with no name, of the first default engine that is not the wrong
// one. If all are wrong, it returns only their refusals.
func (l Launcher) tryEngines(ctx context.Context, engine string, spec query) (_ Choice, refusals []error, _ error) {
	names := config.DefaultEngines
	if engine != "" {
		names = []string{engine}
	}
	for _, name := range names {
		c, err := l.inspect(ctx, name, spec)
		if !isWrongEngine(err) {
			return c, nil, err
		}
		refusals = append(refusals, err)
	}
	return Choice{}, refusals, nil
}

// advise adds a remedy to a refusal: another engine, or the source without its weight type. It suggests only what an
// engine has accepted.
func (l Launcher) advise(ctx context.Context, engine string, source sdk.Source, refusals []error) error {
	refusal, other := refusals[0], ""
	if engine != "" {
		if other, refusals = l.findEngine(ctx, "", source); other != "" {
			return fmt.Errorf("%w; use engine = %q, which can run it", refusal, other)
		}
	}
	if weightType := source.Type; weightType != "" && refusals != nil {
		source.Type = ""
		if other, refusals = l.findEngine(ctx, "", source); other != "" {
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

// findEngine names an engine that accepts the source. If none does, it returns their refusals, or nil if one of them
// failed for another reason.
func (l Launcher) findEngine(ctx context.Context, engine string, source sdk.Source) (string, []error) {
	c, refusals, err := l.tryEngines(ctx, engine, newQuery(config.Model{}, source))
	if err != nil || refusals != nil {
		return "", refusals
	}
	l.Release(c)
	return c.Engine, nil
}

// noEngine combines the refusals of the default engines. A cause that they share is given only once.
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

// InspectDraft has the model's engine inspect the draft, since both run in one process. source is the model's own. The
// Info describes the draft, and is empty if the draft is a head.
func (l Launcher) InspectDraft(ctx context.Context, engine string, m config.Model, source, draft sdk.Source) (sdk.Info, error) {
	spec := newQuery(m, source)
	alone := spec
	alone.Source, alone.Draft = draft, sdk.Draft{NoMTP: true}
	c, err := l.inspect(ctx, engine, alone)
	if err == nil {
		l.Release(c)
	} else if engine == headsEngine && !isWrongEngine(err) {
		spec.Draft.Source = draft
		return sdk.Info{}, l.inspectHead(ctx, spec)
	}
	if !isWrongEngine(err) || !slices.Contains(config.DefaultEngines, engine) {
		return c.Info, err
	}
	if other, _ := l.findEngine(ctx, "", draft); other != "" {
		if both, _ := l.findEngine(ctx, other, source); both != "" {
			return c.Info, fmt.Errorf("%w; use engine = %q, which can run both the model and its draft", err, both)
		}
	}
	return c.Info, fmt.Errorf("%w; use a draft that runs on %s, as the model does", err, engine)
}

// headsEngine also accepts a head, such as EAGLE-3, as a draft. A head can be inspected only together with its model.
const headsEngine = "ggml"

func (l Launcher) inspectHead(ctx context.Context, spec query) error {
	c, err := l.inspect(ctx, headsEngine, spec)
	if err != nil {
		// Callers say that it is the draft's fault.
		return sdk.Errorf(sdk.AsError(err).Kind, "%s", strings.TrimPrefix(err.Error(), "the draft model: "))
	}
	l.Release(c)
	return nil
}

// isWrongEngine reports whether an engine refused a model as one for another engine, and not as damaged.
func isWrongEngine(err error) bool {
	e, ok := errors.AsType[*sdk.Error](err)
	return ok && e.Kind == sdk.Unsupported && e.Param == "engine"
}

func (l Launcher) inspect(ctx context.Context, engine string, spec query) (_ Choice, err error) {
	process := l.takeIdle(engine)
	if process == nil {
		if process, err = l.Start(ctx, engine); err != nil {
			return Choice{Engine: engine}, err
		}
	}
	spec.Options = spec.model.OptionsFor(process.Plugin.Options)
	// An engine is never given options that fail its schema. They may be meant for the next engine, so the error waits
	// until this one has accepted the model.
	badOption := checkOptions(engine, process.Plugin.Options, spec.Options)
	if badOption != nil {
		spec.Options = nil
	}
	info, err := process.Plugin.Inspect(ctx, spec.ModelSpec)
	if err = cmp.Or(err, badOption); err != nil {
		if isWrongEngine(err) {
			l.Release(Choice{Engine: engine, Process: process})
		} else {
			process.Abandon(err)
		}
		return Choice{Engine: engine}, err
	}
	return Choice{engine, process, info}, nil
}

// checkOptions checks options against an engine's schema. Loading the config could not, if the model was not downloaded
// then.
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
