package head

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/sched"
)

var errNoOutput = errors.New("llama.cpp gave no output for the head")

// network is one of a head's contexts. A chained MTP head gets a context for each block. libllama can switch one
// context between blocks, but each block would then need exactly the same cells as the last, or it would read another
// sequence's data.
type network struct {
	*Config
	context llama.Context
	hook    *graphhook.Hook
	memory  llama.Memory
	batch   llama.BatchExt
	// size is the most entries in a batch.
	size, vocab int
	// empty is the zero state that goes with a sequence's first token. Every input state has its width.
	empty []float32
}

// entry is one input of a network: a token, and the hidden state before it. For DFlash it is either a token alone, or
// only the state after a token.
type entry struct {
	seq      sched.Seq
	position llama.Pos
	token    int32
	state    []float32
}

func newNetwork(c *Config, context llama.Context, link int) (n *network, err error) {
	model := llama.GetModel(context)
	n = &network{
		Config: c, context: context, hook: c.Hooks[link], size: int(llama.NUBatch(context)), vocab: int(llama.VocabNTokens(llama.ModelGetVocab(model))),
		empty: make([]float32, llama.ModelNEmbdOut(model)),
	}
	abi.Hidden.UseHead(context, int32(link))
	abi.Hidden.KeepLast(context, c.Kind != checkpoint.DFlash, true)
	if n.memory, err = llama.GetMemory(context); err != nil {
		return nil, err
	}
	n.batch, err = llama.BatchExtInit(context)
	return n, err
}

// writeKV computes entries only to fill the KV cache.
func (n *network) writeKV(entries []entry) error {
	n.hook.SetKVOnly(n.Kind != checkpoint.DFlash) // Only DFlash has several blocks, whose keys depend on earlier attention.
	defer n.hook.SetKVOnly(false)
	for batch := range slices.Chunk(entries, n.size) {
		if err := n.compute(batch, false); err != nil {
			return err
		}
	}
	return nil
}

func (n *network) compute(entries []entry, outputs bool) error {
	err := llama.BatchExtClear(n.batch)
	for _, e := range entries {
		err = cmp.Or(err, n.add(e, outputs))
	}
	if err != nil {
		return err
	}
	return n.process(llama.ProcessTypeDecode)
}

func (n *network) add(e entry, output bool) error {
	if n.Kind == checkpoint.DFlash && e.state != nil {
		return n.addState(e, output)
	}
	index, err := llama.BatchExtAddToken(n.batch, llama.SeqId(e.seq), llama.Token(e.token))
	if e.state == nil {
		e.state = n.empty
	}
	switch {
	case err != nil:
	case n.Kind.IsMTP():
		err = llama.BatchExtSetEmbdState(n.batch, index, e.state, len(e.state))
	case n.Kind == checkpoint.EAGLE3:
		err = llama.BatchExtSetEmbdToken(n.batch, index, e.state, len(e.state))
	}
	return cmp.Or(err, n.place(index, e.position, output))
}

func (n *network) addState(e entry, output bool) error {
	index, err := llama.BatchExtAddEmbd(n.batch, llama.SeqId(e.seq), e.state, len(e.state))
	return cmp.Or(err, n.place(index, e.position, output))
}

func (n *network) place(index int32, p llama.Pos, output bool) error {
	// These are M-RoPE's positions of text. Other networks read only the first.
	return cmp.Or(llama.BatchExtSetPos(n.batch, index, p, p, p), llama.BatchExtSetOutputLogits(n.batch, index, output))
}

// encode replaces the target's states with EAGLE-3's own.
func (n *network) encode(states [][]float32) error {
	for batch := range slices.Chunk(states, n.size) {
		// It uses no cells, but libllama checks the positions all the same.
		last, err := llama.MemorySeqPosMax(n.memory, 0)
		err = cmp.Or(err, llama.BatchExtClear(n.batch))
		for i, state := range batch {
			err = cmp.Or(err, n.addState(entry{position: last + 1 + llama.Pos(i), state: state}, true))
		}
		if err == nil {
			err = n.process(llama.ProcessTypeEncode)
		}
		if err != nil {
			return err
		}
		first := abi.Hidden.AllLast(n.context)
		if first == nil {
			return errNoOutput
		}
		for i := range batch {
			batch[i] = slices.Clone(floats(first, i, len(n.empty)))
		}
	}
	return nil
}

func (n *network) process(kind llama.ProcessType) error {
	if err := n.Intact(); err != nil {
		return err
	}
	if threads := llama.NThreads(n.Target); threads != llama.NThreads(n.context) {
		llama.SetNThreads(n.context, threads, threads)
	}
	const full = 1
	switch status, err := llama.Process(n.context, kind, n.batch); {
	case status == full:
		return sched.ErrNoSpace
	case status != 0 || err != nil:
		return fmt.Errorf("computing the head failed with status %d", status)
	}
	return llama.Synchronize(n.context)
}

// logits and state return the outputs for an entry of the last batch.
func (n *network) logits(index int32) []float32 {
	logits, _ := llama.GetLogitsIth(n.context, index, n.vocab)
	return logits
}

func (n *network) state(index int) []float32 {
	return floats(abi.Hidden.Last(n.context, int32(index)), 0, len(n.empty))
}

// ownsCells reports whether the network has its own KV cache. An assistant reads the target's.
func (n *network) ownsCells() bool { return n.Kind != checkpoint.Assistant }

// cut removes a sequence's cells from a position on. If libllama cannot do that, it removes them all, since an empty
// sequence can resume anywhere.
func (n *network) cut(seq sched.Seq, from llama.Pos) {
	if !n.ownsCells() {
		return
	}
	if removed, _ := llama.MemorySeqRm(n.memory, llama.SeqId(seq), max(from, 0), -1); !removed {
		_, _ = llama.MemorySeqRm(n.memory, llama.SeqId(seq), -1, -1)
		n.Failed(errors.New("llama.cpp cannot cut the head's sequence"))
	}
}

func (n *network) fork(dst, src sched.Seq) error {
	if !n.ownsCells() {
		return nil
	}
	if err := llama.MemorySeqCp(n.memory, llama.SeqId(src), llama.SeqId(dst), -1, -1); err != nil || !n.Unshared {
		return err
	}
	state := make([]byte, seqstate.Size(n.context, dst, seqstate.Partial))
	if err := seqstate.Save(n.context, dst, seqstate.Partial, state); err != nil {
		return err
	}
	return seqstate.Restore(n.context, dst, seqstate.Partial, state)
}
