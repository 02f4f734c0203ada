package eval

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/tacho/tacho/sdk"
)

// Model is a loaded model, and the names under which it is reported.
type Model struct {
	Name, Engine string
	Backend      sdk.Backend
}

func (m Model) check() error {
	if able := m.Backend.Info().Abilities; !able.Scorer || !able.Tokenizer || !able.TokenPrompts {
		return m.wrapError(fmt.Errorf("the %s engine cannot score a text", m.Engine))
	}
	return nil
}

func (m Model) tokenizer() sdk.Tokenizer { return m.Backend.(sdk.Tokenizer) }

func (m Model) wrapError(err error) error { return fmt.Errorf("%s: %w", m.Name, err) }

var errStopScoring = errors.New("no more scores are wanted")

// scores yields a window's scores as the engine sends them, and then an error.
func (m Model) scores(ctx context.Context, window []int32, scoring sdk.Scoring) iter.Seq2[sdk.Scored, error] {
	return func(yield func(sdk.Scored, error) bool) {
		request := &sdk.Request{Prompt: sdk.Prompt{{Tokens: window}}, MaxTokens: sdk.Some(0)}
		size := m.Backend.Info().Vocab.Size
		_, err := m.Backend.(sdk.Scorer).Score(ctx, request, scoring, func(event sdk.Event) error {
			switch s, ok := event.(sdk.Scored); {
			case !ok:
			case math.IsNaN(s.Logprob) || math.IsInf(s.Logprob, 0):
				return errors.New("its logits are not finite")
			case scoring.Distribution && len(s.Distribution) != size:
				return fmt.Errorf("the engine sent %d log probabilities for a vocabulary of %d", len(s.Distribution), size)
			case !yield(s, nil):
				return errStopScoring
			}
			return nil
		})
		if err == nil {
			err = errors.New("the engine stopped before the end of the text")
		}
		if !errors.Is(err, errStopScoring) {
			yield(sdk.Scored{}, m.wrapError(err))
		}
	}
}
