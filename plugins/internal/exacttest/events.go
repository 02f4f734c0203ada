package exacttest

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// event is something that must not change a reply.
type event string

const (
	threads       event = "steps on several threads"
	batches       event = "steps of several sequences"
	mixed         event = "steps that prefill beside decoding"
	chunks        event = "prompts cut between steps"
	ngramAccepted event = "n-gram drafts accepted"
	ngramRejected event = "n-gram drafts rejected"
	modelAccepted event = "model drafts accepted"
	modelRejected event = "model drafts rejected"
	preemptions   event = "requests preempted"
	cancellations event = "requests cancelled"
	liveHits      event = "prefix hits"
	replyHits     event = "prefix hits in an earlier reply"
	swapOuts      event = "sequences swapped out"
	ramRestores   event = "restores from RAM"
	diskRestores  event = "restores from disk"
	scorings      event = "prompts scored"
	// rollBacks is required only of models that say how far they can roll back.
	rollBacks event = "checkpoints used"
)

var events = []event{
	threads, batches, mixed, chunks, ngramAccepted, ngramRejected, modelAccepted, modelRejected,
	preemptions, cancellations, liveHits, replyHits, swapOuts, ramRestores, diskRestores, scorings,
}

type eventCounts struct {
	mu     sync.Mutex
	counts map[event]int
}

func (t *eventCounts) add(e event, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[e] += n
}

func (t *eventCounts) addIf(e event, happened bool) {
	if happened {
		t.add(e, 1)
	}
}

func (t *eventCounts) String() (text string) {
	for _, e := range slices.Sorted(maps.Keys(t.counts)) {
		text += fmt.Sprintf("%s: %d. ", e, t.counts[e])
	}
	return text
}

func (t *eventCounts) missing() []event {
	required := slices.Clone(events)
	if _, expected := t.counts[rollBacks]; expected {
		required = append(required, rollBacks)
	}
	return slices.DeleteFunc(required, func(e event) bool { return t.counts[e] > 0 })
}
