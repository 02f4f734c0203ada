package checkpoint

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Weights is a checkpoint's open shards. It is safe for concurrent use, and a tensor may be read more than once.
type Weights struct {
	shards *hf.Weights
	// padded allows plain matrices to be padded like quantized ones, as exllamav3's converter writes them.
	padded  bool
	model   *model.Model
	hasHead bool
	// bytes is the stored size of the model without its MTP head, and mtpBytes is the head's.
	bytes, mtpBytes int64
}

// Weights opens the shards, and checks every tensor that the model needs against config.json.
// It reads little but their headers. The caller closes the result.
func (c *Checkpoint) Weights() (*Weights, error) {
	shards, err := c.Model.Open(c.Folder)
	if err != nil {
		return nil, orGGUF(c.Dir, err)
	}
	w := &Weights{shards: shards, padded: c.Quantization == model.EXL3, model: c.Model}
	if err := w.check(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Weights) check() error {
	m := w.model
	if err := refuseForeign(w.shards.Tensors, m); err != nil {
		return err
	}
	linears := append(m.Embeddings(), m.Linears()...)
	// EXL3 stores a head also where tie_word_embeddings says otherwise.
	all := finder{Weights: w.shards}
	if w.hasHead = !m.Tied || all.has(m.Head.Name+".weight") || all.isQuantized(m.Head.Name); w.hasHead {
		linears = append(linears, m.Head)
	}
	for _, l := range linears {
		all.matrix(l, w.mayPad(l))
	}
	for _, v := range m.Vectors() {
		all.need(v.Name, floatTypes, v.Shape())
	}
	w.bytes = all.bytes
	w.checkMTP()
	return all.err
}

// checkMTP checks the MTP head's tensors, and drops the head from the model if they are faulty.
func (w *Weights) checkMTP() {
	m, head := w.model, finder{Weights: w.shards}
	// A model without recurrent layers can be truncated anywhere, so its head would need every token's hidden state.
	if m.MTP != nil && !slices.ContainsFunc(m.Layers, func(l model.Layer) bool { return l.DeltaNet != nil }) {
		head.err = hf.Unsupported(w.shards.Path, "exl drafts only with the head of a Qwen3.5 hybrid")
	}
	for _, l := range m.MTP.Linears() {
		head.matrix(l, w.padded)
	}
	for _, v := range m.MTP.Vectors() {
		head.need(v.Name, floatTypes, v.Shape())
	}
	if w.mtpBytes = head.bytes; head.err != nil {
		m.DropMTP(head.err)
	}
}

func (w *Weights) mayPad(l model.Linear) bool { return w.padded && !isEmbedding(w.model, l.Name) }

// Close closes the shards. No [Matrix]'s Data can be read afterwards.
func (w *Weights) Close() error { return w.shards.Close() }

// Bytes is the stored size of the tensors that the model uses, with its MTP head for as long as it has one.
func (w *Weights) Bytes() int64 {
	if w.model.MTP == nil {
		return w.bytes
	}
	return w.bytes + w.mtpBytes
}

// Tensors has all that the shards hold, by name.
func (w *Weights) Tensors() map[string]hf.Tensor { return w.shards.Tensors }

// HasHead is false if the output head is tied to the embedding.
func (w *Weights) HasHead() bool { return w.hasHead }

// Vector reads the values that the model computes with.
func (w *Weights) Vector(v model.Vector) ([]float32, error) {
	f := finder{Weights: w.shards}
	t := f.need(v.Name, floatTypes, v.Shape())
	if f.err != nil {
		return nil, f.err
	}
	values, err := readFloats(t)
	for i := range values {
		values[i] = (values[i] + v.Offset) * v.Scale
	}
	return values, err
}

// Matrix reads the scales and bias of one of the model's matrices, and says where the rest is.
func (w *Weights) Matrix(l model.Linear) (Matrix, error) { return readMatrix(w.shards, l, w.mayPad(l)) }
