package backendtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/tacho/tacho/sdk"
)

// No memory is read slower or faster than this many bytes a second.
const minBandwidth, maxBandwidth = 1 << 20, 1 << 50

func (s *session) checkOpen(ctx context.Context) error { return s.open(ctx) }

func (s *session) checkDescription(context.Context) error {
	p := s.process.Plugin
	switch {
	case p.Name == "" || p.Version == "":
		return errors.New("give the Plugin a Name and a Version")
	case s.info.Context < 0 || s.info.Parallel < 0:
		return fmt.Errorf("Info.Context is %d and Info.Parallel %d. Unknown is 0", s.info.Context, s.info.Parallel)
	case s.info.Bandwidth.Or(minBandwidth) < minBandwidth || s.info.Bandwidth.Or(0) > maxBandwidth:
		return fmt.Errorf("Info.Bandwidth is %v. It is in bytes a second, and unset if unknown", s.info.Bandwidth)
	case s.info.Vocab.AddBOS && s.info.Vocab.BOS == "":
		return errors.New("Vocab.AddBOS is set, so Vocab.BOS must spell that token")
	}
	listed := reflect.ValueOf(p.Abilities)
	for field, has := range reflect.ValueOf(s.info.Abilities).Fields() {
		if !has.IsZero() && listed.FieldByName(field.Name).IsZero() {
			return fmt.Errorf("the model has the ability %s, so set it in Plugin.Abilities too, for \"tacho plugin list\"", field.Name)
		}
	}
	for _, schema := range []sdk.Schema{p.Options, p.Params} {
		for i, f := range schema {
			if _, twice := schema[:i].Lookup(f.Name); twice || f.Name == "" {
				return fmt.Errorf("the key %q needs a name of its own", f.Name)
			}
		}
	}
	return nil
}

func (s *session) checkGenerate(ctx context.Context) error {
	abilities := s.info.Abilities
	s.noText = "the engine answers no plain request"
	r, err := s.generate(ctx, s.request(openings[0], 8))
	if is(err, sdk.Unsupported) && (abilities.Embedder || abilities.Reranker) {
		s.noText = "the model writes no text"
		return s.noText
	} else if err != nil {
		return err
	}
	s.noText = ""
	if r.Finish.Reason == sdk.FinishLength && len(r.deltas) == 0 {
		return fmt.Errorf("%v has no Delta. Emit the text as it is made", r)
	}
	if abilities.Chat {
		text := s.request("", 4)
		text.Chat, text.Prompt = nil, s.prompt(openings[0])
		if _, err := s.generate(ctx, text); err != nil && !is(err, sdk.Unsupported) {
			return fmt.Errorf("a Chat engine gets a Prompt for text completions, and answers it or says Unsupported, but %w", err)
		}
	}
	return nil
}

func (s *session) checkErrors(ctx context.Context) error {
	var trials []func(context.Context) error
	if s.noText == "" && s.info.Context > 0 && s.info.Context <= largestContextToOverflow {
		trials = append(trials, s.refuseLongPrompt)
	}
	if s.Model.Source.Path != "" {
		trials = append(trials, s.refuseEmptySource)
	}
	if len(trials) == 0 {
		return skip("with no source and no known context, there is nothing that the engine must refuse")
	}
	for _, trial := range trials {
		if err := trial(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) refuseEmptySource(ctx context.Context) error {
	empty, err := os.MkdirTemp("", "empty-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(empty)
	spec := s.Model
	spec.Source = sdk.Source{Path: empty}
	// An engine with no Inspect accepts anything.
	if _, err = s.process.Plugin.Inspect(ctx, spec); err == nil || is(err, sdk.Unsupported) {
		return nil
	}
	return refused("an empty folder as the source", err, sdk.Invalid)
}

func (s *session) checkClose(ctx context.Context) error {
	if err := s.backend.Close(ctx); err != nil {
		return fmt.Errorf("in Close: %w", err)
	}
	return nil
}

// checkExit loads the model again first, since an engine with an open model may have child processes to end.
func (s *session) checkExit(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return fmt.Errorf("loading a second time: %w", err)
	}
	patience := min(s.Timeout/2, 30*time.Second)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.process.Orphan(ctx) != nil {
		return fmt.Errorf("the engine still ran %v after its host had gone. "+
			"When the descriptor in TACHO_LIFELINE_FD reaches end of file, kill the process group", patience)
	}
	return nil
}
