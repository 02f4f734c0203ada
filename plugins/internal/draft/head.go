package draft

import (
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// Head drafts from the target model's hidden states: it is an MTP head, EAGLE-3 or DFlash. It uses the target's
// sequences, and the engine keeps it in step with every fork, truncation and restore. It may go unused for long, and
// should cost little meanwhile.
type Head interface {
	// Source is [sdk.DraftMTP] or [sdk.DraftModel].
	Source() sdk.DraftSource
	// Depth is the longest draft that it can make.
	Depth() int
	// Predict returns a row of logits for each span, or a zero Row where it has no prediction. The rows are valid until
	// the next call to the head or the target. An error leaves the target unchanged.
	Predict([]HeadSpan) ([]sample.Row, error)
}

// HeadSpan asks for the token after Tokens, which are the token that the target will compute next and then the draft so
// far. A run of calls begins with one token, and each further call adds one. A new run, or any change to the sequence,
// ends the run.
type HeadSpan struct {
	Seq    kvcache.Seq
	Tokens []int32
}

// OfHead returns the drafter for a head, with a vocabulary of that size. It passes the head's errors to failed, and the
// requests then go on without its drafts.
func OfHead(head Head, vocabSize int, now func() time.Time, failed func(error)) Drafter {
	d := newNetworkDrafter(head.Source(), head.Depth(), vocabSize, failed)
	d.network = headNetwork{d, head, now}
	return d
}

type headNetwork struct {
	*networkDrafter
	head Head
	now  func() time.Time
}

func (headNetwork) worthStarting(*Request, *costs) bool { return true }

func (headNetwork) release(*Request) {}

func (d headNetwork) step(requests []*Request) (drafted []*Request) {
	spans := make([]HeadSpan, len(requests))
	for i, r := range requests {
		spans[i] = HeadSpan{r.reply.Target.Seq(), slices.Concat(r.reply.Target.Pending(), tokensOf(r.networkDraft))}
	}
	began := d.now()
	rows, err := d.head.Predict(spans)
	if err != nil {
		d.fail(requests, err)
		return nil
	}
	caughtUp := true
	for i, r := range requests {
		caughtUp, r.asked = caughtUp && len(r.reply.Target.Tokens)-r.asked <= 1+MaxDraftTokens && r.asked > 0, len(r.reply.Target.Tokens)
		if rows[i].Logits == nil && rows[i].Fetch == nil {
			continue
		}
		if g, ok := d.read(r, &rows[i], withDraft(r)); ok {
			r.networkDraft, drafted = append(r.networkDraft, g), append(drafted, r)
		}
	}
	// A call that had to catch up on a prompt, or on tokens from a backoff, says nothing about the cost of the next.
	if caughtUp {
		d.timed(len(spans[0].Tokens)-1, d.now().Sub(began).Seconds())
	}
	return drafted
}
