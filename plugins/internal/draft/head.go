package draft

import (
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// Head drafts from the target's hidden states: it is an MTP head, EAGLE-3 or DFlash. It has the target's sequences, and
// the engine keeps it in step with all that is done to them. It may go unasked for long, and should then cost little.
type Head interface {
	// Source is [sdk.DraftMTP] or [sdk.DraftModel].
	Source() sdk.DraftSource
	// Depth is the most guesses that it can make in a row.
	Depth() int
	// Guess returns a row of logits for each span, or a zero Row where it cannot guess. The rows are valid until the
	// next call of the head or the target. An error leaves the target as it was.
	Guess([]HeadSpan) ([]sample.Row, error)
}

// HeadSpan asks for the token after Tokens: the one that the target will compute next, and then the guesses so far.
// A run begins with one token, and each further call adds one. A new run, or any change to the sequence, ends it.
type HeadSpan struct {
	Seq    kvcache.Seq
	Tokens []int32
}

// OfHead returns the drafter of a head, for a vocabulary of that size. After an error, which goes to failed,
// the requests go on without its drafts.
func OfHead(head Head, vocabSize int, now func() time.Time, failed func(error)) Drafter {
	d := newPaced(head.Source(), head.Depth(), vocabSize, failed)
	d.network = headNetwork{d, head, now}
	return d
}

type headNetwork struct {
	*paced
	head Head
	now  func() time.Time
}

func (headNetwork) worthStarting(*Request, *costs) bool { return true }

func (headNetwork) release(*Request) {}

func (d headNetwork) step(requests []*Request) (guessed []*Request) {
	spans := make([]HeadSpan, len(requests))
	for i, r := range requests {
		spans[i] = HeadSpan{r.reply.Target.Seq(), slices.Concat(r.reply.Target.Pending(), tokensOf(r.modelled))}
	}
	began := d.now()
	rows, err := d.head.Guess(spans)
	if err != nil {
		d.fail(requests, err)
		return nil
	}
	caughtUp := true
	for i, r := range requests {
		caughtUp, r.asked = caughtUp && len(r.reply.Target.Tokens)-r.asked <= 1+MaxGuesses && r.asked > 0, len(r.reply.Target.Tokens)
		if rows[i].Logits == nil && rows[i].Fetch == nil {
			continue
		}
		if g, ok := d.read(r, &rows[i], withGuesses(r)); ok {
			r.modelled, guessed = append(r.modelled, g), append(guessed, r)
		}
	}
	// Reading a prompt, or what came during a rest, says nothing of the next step.
	if caughtUp {
		d.timed(len(spans[0].Tokens)-1, d.now().Sub(began).Seconds())
	}
	return guessed
}
