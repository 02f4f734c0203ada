package responses

import (
	"encoding/json"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/report"
)

// response is a whole reply. The first and last events of a stream carry one too.
type response struct {
	ID        string `json:"id"`
	Object    string `json:"object"`
	CreatedAt int64  `json:"created_at"`
	Model     string `json:"model"`
	Tier      string `json:"service_tier,omitempty"`
	Status    string `json:"status"`
	// Output holds one of the items below for each block. It is nil only in storage, which keeps the output apart.
	Output            []any              `json:"output,omitzero"`
	Error             *responseError     `json:"error"`
	IncompleteDetails *incompleteDetails `json:"incomplete_details"`
	Store             bool               `json:"store"`
	settings
	Usage *usage `json:"usage"`
	wire.Measurements
}

// settings repeats the request. The raw values are as the client wrote them.
type settings struct {
	PreviousResponseID json.RawMessage `json:"previous_response_id"`
	Instructions       json.RawMessage `json:"instructions"`
	Metadata           json.RawMessage `json:"metadata"`
	Tools              json.RawMessage `json:"tools"`
	ToolChoice         json.RawMessage `json:"tool_choice"`
	ParallelToolCalls  json.RawMessage `json:"parallel_tool_calls"`
	Text               json.RawMessage `json:"text"`
	Reasoning          json.RawMessage `json:"reasoning,omitempty"`
	MaxOutputTokens    *int            `json:"max_output_tokens"`
	Temperature        *float64        `json:"temperature"`
	TopP               *float64        `json:"top_p"`
	Truncation         string          `json:"truncation"`
}

type responseError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type incompleteDetails struct {
	Reason string `json:"reason"`
}

// usage always has its details, as clients require: an unknown count there is 0.
type usage struct {
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
	TotalTokens  int `json:"total_tokens"`
	InputDetails struct {
		CachedTokens     int `json:"cached_tokens"`
		CacheWriteTokens int `json:"cache_write_tokens"`
	} `json:"input_tokens_details"`
	OutputDetails struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
	report.UsageExtras
}

// itemHeader begins every output item.
type itemHeader struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Status string `json:"status"`
}

// The output items.
type (
	messageItem struct {
		itemHeader
		Role    string       `json:"role"`
		Content []outputText `json:"content"`
	}
	// reasoningItem has its text twice, because the AI SDK reads only the summary.
	reasoningItem struct {
		itemHeader
		Content []textPart `json:"content"`
		Summary []textPart `json:"summary"`
		// EncryptedContent is always empty. When nothing is stored, the AI SDK drops an item that lacks the key.
		EncryptedContent string `json:"encrypted_content"`
	}
	// callItem is a function_call, which has Arguments, or a custom_tool_call, which has Input.
	callItem struct {
		itemHeader
		CallID    string  `json:"call_id"`
		Namespace string  `json:"namespace,omitempty"`
		Name      string  `json:"name"`
		Arguments *string `json:"arguments,omitempty"`
		Input     *string `json:"input,omitempty"`
	}
	builtinCallItem struct {
		itemHeader
		CallID string `json:"call_id"`
		builtinArguments
	}
)

// textPart is a reasoning_text or a summary_text.
type textPart struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type outputText struct {
	textPart
	// Annotations is always empty.
	Annotations [0]struct{}         `json:"annotations"`
	Logprobs    []wire.TokenLogprob `json:"logprobs"`
}

// builtinArguments has the keys of one built-in tool.
type builtinArguments struct {
	// Action is a [localShellAction] or a [shellAction].
	Action    any             `json:"action,omitempty"`
	Operation *patchOperation `json:"operation,omitempty"`
	// These are tool_search's.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Execution string          `json:"execution,omitempty"`
}

type localShellAction struct {
	Type             string   `json:"type"`
	Command          []string `json:"command"`
	Env              struct{} `json:"env"`
	WorkingDirectory string   `json:"working_directory,omitempty"`
	TimeoutMS        int64    `json:"timeout_ms,omitempty"`
}

type shellAction struct {
	Commands  []string `json:"commands"`
	TimeoutMS *int64   `json:"timeout_ms"`
	// MaxOutputLength is always null.
	MaxOutputLength *int `json:"max_output_length"`
}

type patchOperation struct {
	Type string `json:"type"`
	Path string `json:"path"`
	// Diff is left out of a deletion.
	Diff *string `json:"diff,omitempty"`
}

// eventHeader begins every event of a stream.
type eventHeader struct {
	wire.EventType
	SequenceNumber int `json:"sequence_number"`
}

// partHeader begins an event about something inside an item. A call has neither a content index nor a summary index.
type partHeader struct {
	eventHeader
	ItemID       string `json:"item_id"`
	OutputIndex  int    `json:"output_index"`
	ContentIndex *int   `json:"content_index,omitempty"`
	SummaryIndex *int   `json:"summary_index,omitempty"`
}

// The events of a stream. Only those about output text have Logprobs.
type (
	responseEvent struct {
		eventHeader
		Response response `json:"response"`
		// The last event repeats the response's measurements, because proxies read them only at the top level.
		wire.Measurements
	}
	itemEvent struct {
		eventHeader
		OutputIndex int `json:"output_index"`
		Item        any `json:"item"`
	}
	partEvent struct {
		partHeader
		// Part is an [outputText] or a [textPart].
		Part any `json:"part"`
	}
	deltaEvent struct {
		partHeader
		Delta    string              `json:"delta"`
		Logprobs []wire.TokenLogprob `json:"logprobs,omitzero"`
	}
	textDoneEvent struct {
		partHeader
		Text     string              `json:"text"`
		Logprobs []wire.TokenLogprob `json:"logprobs,omitzero"`
	}
	argumentsDoneEvent struct {
		partHeader
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	}
	inputDoneEvent struct {
		partHeader
		Input string `json:"input"`
	}
)

type deletion struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Deleted bool   `json:"deleted"`
}
