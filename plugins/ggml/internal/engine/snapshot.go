package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/sched"
)

var (
	_ sched.Snapshotter = (*model)(nil)
	_ sched.Windowed    = (*model)(nil)
)

// A state is a count of anchors, a cell and a position for each, and then libllama's own bytes.
const countBytes, anchorBytes = 4, 8

// describeCache notes what the scheduler must know of a new context's cells.
func (m *model) describeCache(p llama.ContextParams, onGPU bool) {
	// LongRoPE has other factors in a context longer than the original. The size itself varies with free memory.
	arch, _ := llama.ModelMetaValStr(m.weights, "general.architecture")
	text, _ := llama.ModelMetaValStr(m.weights, arch+".rope.scaling.original_context_length")
	original, err := strconv.Atoi(text)
	extended := err == nil && int(llama.NCtx(m.context)) > original
	m.layout = fmt.Sprintln("ggml 1", llama.Version(), onGPU, p.TypeK, p.TypeV, p.FlashAttentionType, extended)

	// Our attention skips the cells that a row may not see, and ggml's goes through them.
	skips := p.CbEval != 0 && p.TypeK == llama.GGMLTypeF16 && p.FlashAttentionType != llama.FlashAttentionTypeDisabled
	m.limits.Forgets, m.limits.Crowds = m.window > 0, !skips && !llama.ModelIsRecurrent(m.weights)
}

func (m *model) Layout() string { return m.layout }

func (m *model) StateSize(s sched.Seq) int {
	return countBytes + anchorBytes*len(m.positions[s]) + int(llama.StateSeqGetSize(m.context, llama.SeqId(s)))
}

func (m *model) Save(s sched.Seq, state []byte) error {
	head := binary.LittleEndian.AppendUint32(state[:0], uint32(len(m.positions[s])))
	for _, a := range m.positions[s] {
		head = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(head, uint32(a.cell)), uint32(a.position))
	}
	if rest := state[len(head):]; len(rest) == 0 || llama.StateSeqGetData(m.context, rest, llama.SeqId(s)) != uint64(len(rest)) {
		return explained(errors.New("llama.cpp could not save a sequence"))
	}
	return nil
}

func (m *model) Restore(s sched.Seq, n int, state []byte) error {
	if len(state) < countBytes || len(state) <= countBytes+anchorBytes*int(binary.LittleEndian.Uint32(state)) {
		return errors.New("the state is too short")
	}
	var anchors []anchor
	rest := state[countBytes:]
	for range binary.LittleEndian.Uint32(state) {
		anchors = append(anchors, anchor{int(binary.LittleEndian.Uint32(rest)), llama.Pos(binary.LittleEndian.Uint32(rest[4:]))})
		rest = rest[anchorBytes:]
	}
	if llama.StateSeqSetData(m.context, rest, llama.SeqId(s)) != uint64(len(rest)) {
		return explained(errors.New("llama.cpp refused the state"))
	}
	m.ledger.Append(s, n)
	m.positions[s] = anchors
	return nil
}

func (m *model) CanResume(s sched.Seq, n int) bool { return m.canResume(s, n) }
