// Package model describes a language model as data: its sizes, its blocks and the names of their tensors. Start at
// [Model] and at [Describe], which makes one from config.json. [Model.Open] opens the weights, and hides whether a
// checkpoint stores several matrices in one fused tensor.
//
// A description holds no weights and knows no device. exl's CPU pass, its CUDA pass, the quantizer and the GGUF
// converter all walk it, so a family is described once. To add a family, write a file here that fills in a description
// from config.json, add a line to families, and add a case to reference/testdata/logits.py. To be converted to GGUF it
// also needs a line in convert.architectures, which says what libllama builds in.
package model

// MaxHeadSize is the widest head that a model may have.
const MaxHeadSize = 512

// Model is a decoder-only stack of layers. All its norms are RMS norms.
//
// Throughout, a [Linear] or a [Vector] without a name is a part that the model lacks.
type Model struct {
	// Family is transformers' model_type for the language model, such as "llama" or "qwen3_5_text".
	Family        string
	Vocab, Hidden int
	// TrainedContext is the longest context that the model is meant for, RoPE scaling included.
	TrainedContext int

	// Embedding is stored like Head: each token is an output, and that output's weights are the token's vector.
	Embedding Linear
	PerLayer  *PerLayerEmbedding
	Layers    []Layer
	FinalNorm Vector
	Head      Linear
	// Tied lets the embedding serve as the head, in a checkpoint that stores none.
	Tied bool
	// MTP is nil without such a head. MTPError then says why, if config.json or the weights have one that cannot be used.
	MTP      *MTP
	MTPError error `json:"-"`

	Ropes []Rope
	// EmbeddingScale multiplies a token's vector, and ResidualScale what the mixer and the feed-forward block add to it.
	EmbeddingScale, ResidualScale float32
	// The logits are divided by LogitDivisor. If LogitCap is set, each then becomes LogitCap · tanh(logit / LogitCap).
	LogitDivisor, LogitCap float32
	NormEpsilon            float32
	Activation             Activation

	// ignored holds the name prefixes of the tensors that a checkpoint may have and the model does not need.
	ignored []string
}

// Layer adds the output of a token mixer (attention or a DeltaNet) to the hidden state, and then that of a feed-forward
// block.
type Layer struct {
	// Each block has a norm before it, and may have one after it, before the sum.
	MixerNorm, AfterMixerNorm             Vector
	FeedForwardNorm, AfterFeedForwardNorm Vector

	// The mixer is one of these.
	Attention *Attention
	DeltaNet  *DeltaNet

	// The feed-forward block is one of these, or the sum of both: the MLP is then the shared expert.
	MLP *MLP
	MoE *MoE

	// PerLayer is a third block, in a model with a [PerLayerEmbedding].
	PerLayer *PerLayerBlock
	// Scale is one number, by which the hidden state is multiplied at the end.
	Scale Vector
}

// Attention is softmax attention over a KV cache.
type Attention struct {
	Heads, KVHeads, HeadSize int
	// Without Value, the values are Key's outputs, before their norm and rotation.
	// Without either, the layer stores nothing, and reads the cache of the layer CacheLayer.
	Query, Key, Value, Output Linear
	// CacheLayer is the index of this layer, or of an earlier one with the same sizes and window.
	CacheLayer int
	// Gated says that Query gives each head twice HeadSize outputs: the query, and then a gate whose sigmoid
	// multiplies the head's result.
	Gated bool
	// QueryNorm and KeyNorm apply to each head, before the rotation.
	QueryNorm, KeyNorm Vector
	// NormalizeValues gives each head's values a norm without weights.
	NormalizeValues bool
	// Rope is an index into the model's Ropes, or NoRope.
	Rope int
	// Window is how many tokens a query sees, its own included, or 0 for all.
	Window int
	// Scale multiplies the product of a query and a key.
	Scale float32
	// Sinks has one more score for each head, whose value is zero.
	Sinks Vector
}

// NoRope marks a layer whose queries and keys are not rotated.
const NoRope = -1

// HasOwnKV reports whether the layer has keys and values of its own.
func (a *Attention) HasOwnKV() bool { return a.Key.Name != "" }

// DeltaNet is a Gated DeltaNet: a recurrent mixer whose state is a matrix S of KeySize × ValueSize for each value head.
//
// QKV's outputs pass through a causal convolution and SiLU. They are then all the queries, all the keys and all the
// values. Each key head serves ValueHeads / KeyHeads value heads in a row. With q and k scaled to unit length,
//
//	decay = exp(−exp(ALog) · softplus(A(x) + DtBias)),  β = sigmoid(B(x))
//	S = decay · S,  S += k ⊗ β (v − Sᵀk),  y = Sᵀq / √KeySize
//
// and Output takes Norm(y) ⊙ SiLU(Z(x)).
type DeltaNet struct {
	KeyHeads, ValueHeads, KeySize, ValueSize int
	QKV, Z, A, B, Output                     Linear
	// Convolution has Taps weights for each of QKV's outputs, the oldest token's first.
	Convolution        Vector
	ALog, DtBias, Norm Vector
}

// UnitEpsilon is added to the squared length of a DeltaNet's query or key.
const UnitEpsilon = 1e-6

// MLP computes Down(activation(Gate(x), Up(x))).
type MLP struct{ Gate, Up, Down Linear }

// MoE is a mixture of experts: the weighted sum of the Active ones that score highest.
type MoE struct {
	Experts []MLP
	Router  Linear
	Active  int
	// The scores are the softmax of the router's outputs or, with Sigmoid, the sigmoid of each.
	Sigmoid bool
	// ChoiceBias is added to the scores to choose the experts, but not to weigh them.
	ChoiceBias Vector
	// Normalize scales the chosen scores to a sum of 1. They are then multiplied by Scale and by ExpertScales.
	Normalize    bool
	Scale        float32
	ExpertScales Vector

	// SharedGate has one output, whose sigmoid multiplies the shared expert's.
	SharedGate Linear
	// RouterNorm and ExpertNorm take the place of the layer's FeedForwardNorm, for the router and for the experts.
	RouterNorm, ExpertNorm Vector
	// AfterExpertNorm applies to the experts' sum and AfterSharedNorm to the shared expert's output, before they are added.
	AfterExpertNorm, AfterSharedNorm Vector
}

// PerLayerEmbedding gives each layer an input of its own, of Width numbers for each token. With x the token's scaled
// vector, layer i gets (Norm(part i of Projection(x) / √Hidden) + √Width · part i of Embedding's vector) / √2.
type PerLayerEmbedding struct {
	Width                 int
	Embedding, Projection Linear
	Norm                  Vector
}

// PerLayerBlock adds Norm(Down(activation(Gate(hidden), the layer's input))) to the hidden state.
type PerLayerBlock struct {
	Gate, Down Linear
	Norm       Vector
}

// Linear is a matrix, and the bias that the checkpoint may hold beside it.
type Linear struct {
	// Name is the module's, such as "model.layers.0.mlp.up_proj".
	Name    string
	In, Out int
	// Bias says that the checkpoint must have a bias.
	Bias bool
	// Plain says that EXL3 leaves the matrix unquantized.
	Plain bool
	// Fused says where an unquantized checkpoint may hold the matrix in place of Name. [Model.Open] hides the
	// difference.
	Fused Fused
}

// Fused is a matrix's position in a tensor that holds several.
type Fused struct {
	// Weight and Bias name the tensors.
	Weight, Bias string
	// Experts, if set, is the size of their first dimension, and Expert the index in it.
	Experts, Expert int
	// Of Rows outputs in all, the matrix has those from First on, Step apart.
	Rows, First, Step int
	// Transposed says that floats are stored by input and then by output.
	Transposed bool
}

// Vector is a small tensor of floats, such as a norm's weights.
type Vector struct {
	Name string
	Size int
	// Taps, if set, gives it a convolution's shape: Size × 1 × Taps.
	Taps int
	// The model computes with (stored + Offset) · Scale.
	Offset, Scale float32
}

// Shape returns the tensor's shape.
func (v Vector) Shape() []int {
	if v.Taps > 0 {
		return []int{v.Size, 1, v.Taps}
	}
	return []int{v.Size}
}

// Activation joins an MLP's gate and up.
type Activation struct {
	Kind ActivationKind
	// These are for ClampedSwiGLU.
	Alpha, Limit float32
}

// ActivationKind is a nonlinearity.
type ActivationKind int

const (
	// SiLU is gate · sigmoid(gate) · up.
	SiLU ActivationKind = iota
	// GELUTanh is the tanh form of GELU(gate), times up.
	GELUTanh
	// ClampedSwiGLU is gate · sigmoid(Alpha · gate) · (up + 1), with gate at most Limit and up within ±Limit.
	ClampedSwiGLU
)
