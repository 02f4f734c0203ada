package sdk

import "context"

// Embedder is a [Backend] that turns texts into vectors.
type Embedder interface {
	// Embed returns a vector for each input, which must not depend on the other inputs. The engine adds the special
	// tokens that its model expects around a text. It refuses an input that does not fit, unless Extra says to truncate
	// it. If it fails, or ctx ends, it returns the error together with the Usage and Timings of the inputs that it
	// finished.
	Embed(context.Context, *EmbedRequest) (Embeddings, error)
}

// EmbedRequest asks for vectors.
type EmbedRequest struct {
	ID string
	// Inputs are texts or, with the TokenPrompts ability, token ids.
	Inputs []Part
	// Extra has the keys that would change the vectors, such as truncate_prompt_tokens, if the plugin asked for them.
	Extra Extra
	// Tenant and Priority are as in [Request].
	Tenant   string
	Priority Priority
}

// Embeddings are vectors and their cost. Usage counts all the inputs as the prompt, and the work is Prefill.
type Embeddings struct {
	Vectors [][]float32
	Usage   Usage
	Timings Timings
}

// Reranker is a [Backend] that rates documents as answers to a query.
type Reranker interface {
	Rerank(context.Context, *RerankRequest) (Ranking, error)
}

// RerankRequest asks for scores.
type RerankRequest struct {
	ID        string
	Query     string
	Documents []string
	// These are as in [EmbedRequest].
	Extra    Extra
	Tenant   string
	Priority Priority
}

// Ranking has a score for each document, in their order: the higher, the better. Its cost is as in [Embeddings].
type Ranking struct {
	Scores  []float32
	Usage   Usage
	Timings Timings
}
