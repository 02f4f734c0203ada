// Package arch describes a transformer as data: its sizes, its blocks and the names of their tensors.
// A description holds no weights and knows no device. A family is one file that fills one in from config.json.
package arch

// MaxHeadSize is the widest head that a model may have.
const MaxHeadSize = 256

// Model is a decoder-only transformer. All its norms are RMS norms, named by their weight tensor.
type Model struct {
	Vocab, Hidden            int
	Heads, KVHeads, HeadSize int
	// TrainedContext is the longest context that the model is meant for, rope scaling included.
	TrainedContext int

	// Embedding has a token's vector as the weights of that output, as a head has.
	Embedding Linear
	Layers    []Layer
	FinalNorm string
	Head      Linear
	// Tied lets the embedding serve as the head, in a checkpoint that stores none.
	Tied bool

	Ropes []Rope
	// EmbeddingScale multiplies a token's vector, and AttentionScale the product of a query and a key.
	EmbeddingScale, AttentionScale float32
	// A norm multiplies by its weights plus NormOffset.
	NormEpsilon, NormOffset float32
	Activation              Activation
}

// Layer adds attention and then a feed-forward block to the hidden state. An empty name is a norm that it lacks.
type Layer struct {
	// Each block has a norm before it, and may have one after it, before the sum.
	AttentionNorm, AfterAttentionNorm     string
	FeedForwardNorm, AfterFeedForwardNorm string

	Query, Key, Value, Output Linear
	// QueryNorm and KeyNorm apply to each head, before the rotation.
	QueryNorm, KeyNorm string
	// Rope is an index into the model's Ropes.
	Rope int
	// Window is how many tokens a query sees, its own included, or 0 for all.
	Window int

	// Experts has one entry in a dense layer, which has no Router.
	Experts []MLP
	Router  *Router
}

// MLP computes Down(activation(Gate(x)) ⊙ Up(x)).
type MLP struct{ Gate, Up, Down Linear }

// Router picks the Active likeliest experts, and weighs them by the softmax of its output.
type Router struct {
	Linear
	Active int
	// Normalize scales the chosen weights to a sum of 1.
	Normalize bool
}

// Linear is a matrix, and the bias that the checkpoint may hold beside it.
type Linear struct {
	// Name is the module's, such as "model.layers.0.mlp.up_proj".
	Name    string
	In, Out int
	// Bias requires one.
	Bias bool
}

// Rope turns elements i and i + len(Frequencies) of a head by the position times Frequencies[i].
type Rope struct {
	Frequencies []float64
	// Scale multiplies the cosines and sines.
	Scale float64
}

// Activation is an MLP's nonlinearity.
type Activation int

// The activations.
const (
	SiLU Activation = iota
	GELUTanh
)
