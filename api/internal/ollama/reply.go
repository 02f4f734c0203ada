package ollama

import (
	"encoding/json"
	"time"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/report"
)

// line is a whole reply, or a line of a stream. /api/chat sets Message, and /api/generate sets Response and Thinking.
type line struct {
	Model      string    `json:"model"`
	CreatedAt  time.Time `json:"created_at"`
	Message    *message  `json:"message,omitempty"`
	Response   *string   `json:"response,omitempty"`
	Thinking   string    `json:"thinking,omitempty"`
	Done       bool      `json:"done"`
	DoneReason string    `json:"done_reason,omitempty"`
	Context    []int32   `json:"context,omitempty"`
	Logprobs   []logprob `json:"logprobs,omitempty"`
	*report.OllamaCounts
	wire.Measurements
}

type message struct {
	Role     string     `json:"role"`
	Content  string     `json:"content"`
	Thinking string     `json:"thinking,omitempty"`
	Calls    []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	ID       string   `json:"id"`
	Function function `json:"function"`
}

type function struct {
	Index     int             `json:"index"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

type logprob struct {
	Token   string    `json:"token"`
	Logprob float64   `json:"logprob"`
	Bytes   []int     `json:"bytes,omitempty"`
	Top     []logprob `json:"top_logprobs,omitempty"`
}

type embedReply struct {
	Model      string          `json:"model"`
	Embeddings [][]float32     `json:"embeddings"`
	Total      *time.Duration  `json:"total_duration,omitempty"`
	Load       *time.Duration  `json:"load_duration,omitempty"`
	Prompt     *int            `json:"prompt_eval_count,omitempty"`
	Timings    *report.Timings `json:"timings,omitempty"`
}

// embeddingsReply is the reply of the older route, /api/embeddings, which takes one text.
type embeddingsReply struct {
	Embedding []float32       `json:"embedding"`
	Timings   *report.Timings `json:"timings,omitempty"`
}

type list[T any] struct {
	Models []T `json:"models"`
}

// entry is what /api/tags and /api/ps share. Size is that of the weights in the first, and the memory in use in the second.
type entry struct {
	Name    string  `json:"name"`
	Model   string  `json:"model"`
	Size    int64   `json:"size"`
	Digest  string  `json:"digest"`
	Details details `json:"details"`
}

// tag is an entry of /api/tags.
type tag struct {
	entry
	ModifiedAt   time.Time `json:"modified_at"`
	Capabilities []string  `json:"capabilities"`
}

// process is an entry of /api/ps.
type process struct {
	entry
	ExpiresAt time.Time `json:"expires_at"`
	SizeVRAM  int64     `json:"size_vram"`
	Context   int       `json:"context_length"`
}

// details has an empty string for what is unknown, as Ollama's has. Clients in typed languages need every key.
type details struct {
	ParentModel     string   `json:"parent_model"`
	Format          string   `json:"format"`
	Family          string   `json:"family"`
	Families        []string `json:"families"`
	ParameterSize   string   `json:"parameter_size"`
	Quantization    string   `json:"quantization_level"`
	Context         int      `json:"context_length,omitempty"`
	EmbeddingLength int      `json:"embedding_length,omitempty"`
}

// card is the reply of /api/show.
type card struct {
	Parameters   string    `json:"parameters,omitempty"`
	Template     string    `json:"template,omitempty"`
	System       *string   `json:"system,omitempty"`
	Details      details   `json:"details"`
	Info         modelInfo `json:"model_info"`
	Capabilities []string  `json:"capabilities"`
	ModifiedAt   time.Time `json:"modified_at"`
}

// modelInfo has GGUF's metadata keys. Those of the sizes begin with the architecture's name, so no struct tag can spell them.
type modelInfo struct {
	architecture, basename             string
	parameters, context, hidden, vocab int64
}

// MarshalJSON leaves out the sizes that are unknown.
func (i modelInfo) MarshalJSON() ([]byte, error) {
	keys := map[string]any{"general.architecture": i.architecture, "general.basename": i.basename}
	for key, n := range map[string]int64{
		"general.parameter_count":            i.parameters,
		i.architecture + ".context_length":   i.context,
		i.architecture + ".embedding_length": i.hidden,
		i.architecture + ".vocab_size":       i.vocab,
	} {
		if n > 0 {
			keys[key] = n
		}
	}
	return json.Marshal(keys)
}

// progress is a line of a pull's stream.
type progress struct {
	Status    string `json:"status"`
	Digest    string `json:"digest,omitempty"`
	Total     int64  `json:"total,omitempty"`
	Completed int64  `json:"completed,omitempty"`
	// Note says why a pull that succeeded downloaded nothing.
	Note string `json:"note,omitempty"`
}

type version struct {
	Version string `json:"version"`
	Server  string `json:"server"`
}

type errorReply struct {
	Error string `json:"error"`
}
