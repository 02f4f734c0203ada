package cuda

import (
	"math"
	"math/bits"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// head is the output head, which turns hidden states into logits. The card holds the logits of only one group of
// maxFusedTokens rows at a time.
type head struct {
	card *card
	// keys is a double buffer for the rounds of top-k selection.
	keys        [2]driver.Pointer
	chunkMasses driver.Pointer

	// These receive each row's top keys, its softmax sums, and one full row of logits.
	best   driver.Pinned[uint64]
	masses driver.Pinned[mass]
	whole  driver.Pinned[float32]

	// picks lists the step's tokens that need logits, and count is their number.
	picks driver.Pointer
	count int
	// logits holds the current group, which starts at row first.
	logits product
	first  int
}

// mass is a chunk's part of a softmax: its largest logit, and the sum of e^(logit − best).
type mass struct{ best, total float32 }

func newHead(c *card, vocab int) *head {
	h := &head{
		card:   c,
		best:   driver.NewPinned[uint64](c.device, batch*topCount),
		masses: driver.NewPinned[mass](c.device, batch*parts(vocab, topChunk)),
		whole:  driver.NewPinned[float32](c.device, vocab),
	}
	h.allocate(vocab, c.device.Allocate)
	return h
}

func (h *head) allocate(vocab int, allocate func(bytes int) driver.Pointer) {
	chunks := maxFusedTokens * parts(vocab, topChunk)
	h.keys[0], h.keys[1], h.chunkMasses = allocate(8*chunks*topCount), allocate(8*chunks*topCount), allocate(8*chunks)
}

func (h *head) queueRows(picks driver.Pointer, rows int) {
	h.picks, h.count = picks, rows
	for first := 0; first < rows; first += maxFusedTokens {
		h.queueLogits(first)
		h.queueSelection()
	}
}

func (h *head) queueLogits(first int) {
	p := h.card.begin(layout{shape: shape{tokens: min(h.count-first, maxFusedTokens)}})
	p.between.picks = h.picks.Plus(4 * first)
	logits := p.project([]model.Linear{p.Head}, p.FinalNorm)
	p.dense.finish(finishing{logits, 1 / p.LogitDivisor, p.LogitCap})
	h.logits, h.first = logits.each[0], first
}

// queueSelection queues the top-k selection over the current group's logits, and the copy of its result to the host.
func (h *head) queueSelection() {
	device, vocab := h.card.device, len(h.whole)
	rows, chunks := int(h.logits.rows), parts(vocab, topChunk)
	s := selection{logits: h.logits.sums, masses: h.chunkMasses, count: int32(vocab), stride: h.logits.outputs}
	for round := 0; round == 0 || s.count > topCount; round++ {
		s.best, s.chunk = h.keys[round%2], min(max(int32(1)<<bits.Len32(uint32(s.count-1)), topCount), topChunk)
		blocks := parts(int(s.count), topChunk)
		driver.Launch(device, "selectTop", driver.Grid{X: blocks, Y: rows, Threads: min(int(s.chunk)/2, topThreads)}, s)
		s = selection{keys: s.best, count: int32(blocks * topCount), stride: int32(blocks * topCount)}
	}
	h.best[h.first*topCount:][:rows*topCount].Receive(device, s.keys)
	h.masses[h.first*chunks:][:rows*chunks].Receive(device, h.chunkMasses)
}

func (h *head) readRows() []sched.Row {
	rows := make([]sched.Row, h.count)
	for i := range rows {
		rows[i] = h.summary(i)
		rows[i].Fetch = func() ([]float32, error) { return h.fetch(i) }
	}
	return rows
}

// summary decodes a row's top candidates and log-sum-exp from what the selection sent.
func (h *head) summary(i int) sched.Row {
	row := sched.Row{Top: make([]sample.Candidate, 0, topCount)}
	for _, key := range h.best[i*topCount:][:topCount] {
		logit := ^uint32(key >> 32)
		if key>>63 == 1 {
			logit = uint32(key>>32) &^ (1 << 31)
		}
		if key != 0 {
			row.Top = append(row.Top, sample.Candidate{ID: int32(^uint32(key)), Logit: math.Float32frombits(logit)})
		}
	}
	if len(row.Top) > 0 {
		best, total, chunks := float64(row.Top[0].Logit), 0.0, parts(len(h.whole), topChunk)
		for _, chunk := range h.masses[i*chunks:][:chunks] {
			if chunk.total != 0 {
				total += float64(chunk.total) * math.Exp(float64(chunk.best)-best)
			}
		}
		row.Norm = sdk.Some(best + math.Log(total))
	}
	return row
}

// invalidateLogits notes that another product has overwritten the logits' buffer.
func (h *head) invalidateLogits() { h.first = -1 }

// fetch copies a full row of logits to the host. If its group has been overwritten, it recomputes the group, which
// gives the same bits.
func (h *head) fetch(i int) ([]float32, error) {
	return h.whole, h.card.device.Do(func() {
		if first := i - i%maxFusedTokens; first != h.first {
			h.queueLogits(first)
		}
		h.whole.Receive(h.card.device, h.logits.sums.Plus(4*(i-h.first)*int(h.logits.outputs)))
	})
}
