package llamacpp

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/report"
)

// chunk is an event of a stream, and the first half of a [completion].
type chunk struct {
	Index   int     `json:"index"`
	Content string  `json:"content"`
	Tokens  []int32 `json:"tokens"`
	Stop    bool    `json:"stop"`
	// The counts are left out if the engine has none.
	TokensPredicted *int                `json:"tokens_predicted,omitempty"`
	TokensEvaluated *int                `json:"tokens_evaluated,omitempty"`
	Probabilities   []wire.TokenLogprob `json:"completion_probabilities,omitzero"`
	Progress        *report.Progress    `json:"prompt_progress,omitempty"`
	wire.Measurements
}

// completion is one choice of a whole reply, or a choice's last event in a stream.
type completion struct {
	chunk
	Model        string `json:"model"`
	StopType     string `json:"stop_type"`
	StoppingWord string `json:"stopping_word"`
	Truncated    bool   `json:"truncated"`
	HasNewLine   bool   `json:"has_new_line"`
	// TokensCached counts what the KV cache holds of the sequence afterwards. It is not the cache hit.
	TokensCached *int `json:"tokens_cached,omitempty"`
	// Settings is there because llama.vscode fails without it.
	Settings generationSettings `json:"generation_settings"`
}

type generationSettings struct {
	NPredict int      `json:"n_predict"`
	Stop     []string `json:"stop"`
}

// tokenized holds token ids or, if the request asked for them, a [piece] for each token.
type tokenized[T int32 | piece] struct {
	Tokens []T `json:"tokens"`
}

type piece struct {
	ID int32 `json:"id"`
	// Piece is a string, or a list of bytes if they are not UTF-8.
	Piece any `json:"piece"`
}

type detokenized struct {
	Content string `json:"content"`
}

type rendered struct {
	Prompt string `json:"prompt"`
}

// properties is the reply of /props. A size that is unknown is null.
type properties struct {
	Defaults struct {
		Context *int `json:"n_ctx"`
	} `json:"default_generation_settings"`
	TotalSlots   *int          `json:"total_slots"`
	ModelAlias   string        `json:"model_alias"`
	ModelPath    string        `json:"model_path"`
	ChatTemplate string        `json:"chat_template"`
	TemplateCaps *templateCaps `json:"chat_template_caps,omitempty"`
	BOS          string        `json:"bos_token"`
	EOS          string        `json:"eos_token"`
	Modalities   struct {
		Vision bool `json:"vision"`
		Audio  bool `json:"audio"`
	} `json:"modalities"`
	BuildInfo string `json:"build_info"`
}

type templateCaps struct {
	Tools     bool `json:"supports_tools"`
	ToolCalls bool `json:"supports_tool_calls"`
}

type adapter struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Path string `json:"path"`
	// Scale applies to a request that does not set lora.
	Scale float64 `json:"scale"`
}
