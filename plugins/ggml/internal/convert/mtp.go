package convert

import (
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

const mtpKey, recurrentKey = "nextn_predict_layers", "attention.recurrent_layers"

// addMTP sets the block count, and appends an MTP head as the last block.
func (d *decoder) addMTP() {
	m, trunk := d.m, len(d.m.Layers)
	if m.MTP != nil && trunk == maxLayers {
		m.DropMTP(hf.Unsupported(d.folder.Path(hf.ConfigFile), "llama.cpp does not run more than %d layers, the MTP head included", maxLayers))
	}
	blocks := m.LayersWithMTP()
	d.meta["block_count"], d.firstMTP = uint32(blocks), len(d.mappings)
	if recurrent, ok := d.meta[recurrentKey].([]bool); ok {
		d.meta[recurrentKey] = append(slices.Clip(recurrent[:trunk]), false)[:blocks]
	}
	h := m.MTP
	if delete(d.meta, mtpKey); h == nil {
		return
	}
	d.meta[mtpKey] = uint32(1)
	n := names{d, fmt.Sprintf("blk.%d.", trunk)}
	n.layer(&h.Layer)
	n.linear("nextn.eh_proj", h.Projection)
	n.vector("nextn.enorm.weight", h.EmbeddingNorm)
	n.vector("nextn.hnorm.weight", h.HiddenNorm)
	n.vector("nextn.shared_head_norm.weight", h.FinalNorm)
	required := len(d.mappings)
	n.linear("nextn.embed_tokens", h.Embedding)
	n.linear("nextn.shared_head_head", h.Head)
	for i := required; i < len(d.mappings); i++ {
		d.mappings[i].optional = true
	}
}

// dropMTPIf leaves the MTP head out if one of its tensors has a fault.
func (p *Plan) dropMTPIf(fault func(mapping) error) {
	if p.model == nil {
		return
	}
	for _, m := range p.mappings[p.firstMTP:] {
		if err := fault(m); err != nil {
			p.model.DropMTP(err)
			// Keep the other mappings as they are, since open has marked which tensors are present.
			kept := p.mappings[:p.firstMTP]
			p.addTensors()
			p.mappings = kept
			return
		}
	}
}

// MTPError returns why the output omits an MTP head that the source has or declares. CheckWeights and Write may each
// find a new cause.
func (p *Plan) MTPError() error {
	if p.model == nil {
		return nil
	}
	return p.model.MTPError
}
