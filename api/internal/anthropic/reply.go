package anthropic

import "github.com/tacho/tacho/api/internal/wire"

// message is a whole reply. A stream begins with one that has no content yet.
type message struct {
	ID    string `json:"id"`
	Type  string `json:"type"`
	Role  string `json:"role"`
	Model string `json:"model"`
	// Content holds a [textBlock], a [thinkingBlock] or a [toolUseBlock] for each block.
	Content []any `json:"content"`
	stop
	Usage usage `json:"usage"`
	wire.Measurements
}

// stop says why a message ended. Both keys are null until it has.
type stop struct {
	Reason   *string `json:"stop_reason"`
	Sequence *string `json:"stop_sequence"`
}

type usage struct {
	// InputTokens leaves out the cached tokens, unlike OpenAI's count.
	InputTokens int `json:"input_tokens"`
	// CacheCreation is always 0.
	CacheCreation int            `json:"cache_creation_input_tokens"`
	CacheRead     *int           `json:"cache_read_input_tokens,omitempty"`
	OutputTokens  int            `json:"output_tokens"`
	OutputDetails *outputDetails `json:"output_tokens_details,omitempty"`
	Tier          string         `json:"service_tier,omitempty"`
}

type outputDetails struct {
	ThinkingTokens int `json:"thinking_tokens"`
}

// textBlock is also the shape of a text_delta.
type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type thinkingBlock struct {
	Type     string `json:"type"`
	Thinking string `json:"thinking"`
	// Signature is always empty.
	Signature string `json:"signature"`
}

type toolUseBlock struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	Name string `json:"name"`
	// Input is the arguments' own JSON object, or an [invalidInput].
	Input any `json:"input"`
}

// invalidInput wraps arguments that are malformed or cut short, since a call's input must be an object.
type invalidInput struct {
	Text string `json:"INVALID_JSON"`
}

// The events of a stream. ping and message_stop have only their type.
type (
	messageStart struct {
		wire.EventType
		Message message `json:"message"`
	}
	blockStart struct {
		blockEvent
		Block any `json:"content_block"`
	}
	blockDelta struct {
		blockEvent
		// Delta is a [textBlock], a [thinkingDelta], a [signatureDelta] or an [inputDelta].
		Delta any `json:"delta"`
	}
	// blockEvent on its own is content_block_stop.
	blockEvent struct {
		wire.EventType
		Index int `json:"index"`
	}
	messageDelta struct {
		wire.EventType
		Delta stop  `json:"delta"`
		Usage usage `json:"usage"`
		wire.Measurements
	}
)

type thinkingDelta struct {
	Type     string `json:"type"`
	Thinking string `json:"thinking"`
}

type signatureDelta struct {
	Type      string `json:"type"`
	Signature string `json:"signature"`
}

type inputDelta struct {
	Type        string `json:"type"`
	PartialJSON string `json:"partial_json"`
}

// errorReply is both the body of a refusal and the last event of a stream that failed.
type errorReply struct {
	wire.EventType
	Error errorBody `json:"error"`
}

type errorBody struct {
	Message string       `json:"message"`
	Type    string       `json:"type"`
	Details errorDetails `json:"details,omitzero"`
}

type errorDetails struct {
	Code string `json:"error_code"`
}

type tokenCount struct {
	InputTokens int `json:"input_tokens"`
}
