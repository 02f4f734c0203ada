package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

var _ kvcache.Snapshotter = (*model)(nil)

// A saved state holds the number of anchors, a cell and a position for each, and then libllama's own bytes.
const countBytes, anchorBytes = 4, 8

// describeLayout sets the layout string, which names every setting that a cell's contents depend on. Raise the number
// after "ggml" with any change to those contents, or old snapshots will be trusted.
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
	return countBytes + anchorBytes*len(m.positions[s]) + m.stateSize(s, seqstate.Whole)
}

func (m *model) Save(s sched.Seq, state []byte) error {
	head := binary.LittleEndian.AppendUint32(state[:0], uint32(len(m.positions[s])))
	for _, a := range m.positions[s] {
		head = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(head, uint32(a.cell)), uint32(a.position))
	}
	return m.getState(s, seqstate.Whole, state[len(head):])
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
	if err := m.setState(s, seqstate.Whole, rest); err != nil {
		return err
	}
	m.cellCounts.Append(s, n)
	m.positions[s] = anchors
	return nil
}

func (m *model) stateSize(s sched.Seq, part seqstate.Part) int {
	return seqstate.Size(m.context, s, part)
}

func (m *model) getState(s sched.Seq, part seqstate.Part, state []byte) error {
	if err := seqstate.Save(m.context, s, part, state); err != nil {
		return withLibraryLog(err)
	}
	return nil
}

func (m *model) setState(s sched.Seq, part seqstate.Part, state []byte) error {
	if err := seqstate.Restore(m.context, s, part, state); err != nil {
		return withLibraryLog(err)
	}
	return nil
}
