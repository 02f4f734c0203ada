package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

var _ kvcache.Snapshotter = (*model)(nil)

// A state is a count of anchors, a cell and a position for each, and then libllama's own bytes.
const countBytes, anchorBytes = 4, 8

// describeLayout names all that a new context's cells depend on.
func (m *model) describeLayout(p llama.ContextParams, onGPU bool) {
	// LongRoPE has other factors in a context longer than the original. The size itself varies with free memory.
	arch, _ := llama.ModelMetaValStr(m.weights, "general.architecture")
	text, _ := llama.ModelMetaValStr(m.weights, arch+".rope.scaling.original_context_length")
	original, err := strconv.Atoi(text)
	extended := err == nil && !m.shortFactors && int(llama.NCtxSeq(m.context)) > original
	// Our attention marks the keys with their positions, and each set of kernels rounds in its own way.
	kernels := "stock"
	if m.hook != nil {
		kernels = isa.Best().String()
	}
	m.layout = fmt.Sprintln("ggml 3", llama.Version(), onGPU, kernels, p.TypeK, p.TypeV, p.FlashAttentionType, extended,
		p.RopeScalingType, p.RopeFreqScale, p.RopeFreqBase, p.YarnOrigCtx)
	if m.streams {
		m.layout += fmt.Sprintln(p.NSeqMax, "streams")
	}
}

func (m *model) Layout() string { return m.layout }

func (m *model) StateSize(s sched.Seq) int {
	return countBytes + anchorBytes*len(m.positions[s]) + m.stateSize(s, wholeState)
}

func (m *model) Save(s sched.Seq, state []byte) error {
	head := binary.LittleEndian.AppendUint32(state[:0], uint32(len(m.positions[s])))
	for _, a := range m.positions[s] {
		head = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(head, uint32(a.cell)), uint32(a.position))
	}
	return m.getState(s, wholeState, state[len(head):])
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
	if err := m.setState(s, wholeState, rest); err != nil {
		return err
	}
	m.ledger.Append(s, n)
	m.positions[s] = anchors
	return nil
}

// statePart is libllama's flag for what of a sequence a state holds.
type statePart uint32

const (
	wholeState statePart = 0
	// partialState is the recurrent state and the sliding window.
	partialState statePart = 1
	// onDevice leaves the tensors on the device, where each sequence has room for one state.
	onDevice statePart = 2
)

func (m *model) stateSize(s sched.Seq, part statePart) int {
	return int(llama.StateSeqGetSizeExt(m.context, llama.SeqId(s), uint32(part)))
}

func (m *model) getState(s sched.Seq, part statePart, state []byte) error {
	if len(state) == 0 || llama.StateSeqGetDataExt(m.context, state, llama.SeqId(s), uint32(part)) != uint64(len(state)) {
		return explained(errors.New("llama.cpp could not save a sequence"))
	}
	return nil
}

func (m *model) setState(s sched.Seq, part statePart, state []byte) error {
	if llama.StateSeqSetDataExt(m.context, state, llama.SeqId(s), uint32(part)) != uint64(len(state)) {
		return explained(errors.New("llama.cpp refused the state"))
	}
	return nil
}
