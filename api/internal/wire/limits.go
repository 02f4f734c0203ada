package wire

// The limits of a request. docs/reference/api.md lists them.
const (
	MaxBodyBytes    = 32 << 20
	MaxMessages     = 20_000
	MaxParts        = 1024
	MaxTools        = 1024
	MaxChoices      = 128
	MaxPromptTokens = 1 << 21
	MaxTopLogprobs  = 100
	// MaxInputs bounds the texts to embed or to rank. It is OpenAI's limit, by which clients cut their batches.
	MaxInputs = 2048

	maxKeys        = 1024
	maxImages      = 256
	maxAdapters    = 64
	maxNameBytes   = 256
	maxSchemaBytes = 1 << 20

	// These bound totals: a template's values and a grammar take many times the memory of their JSON,
	// and each choice takes its own copy of the images to the engine.
	maxToolBytes     = 2 << 20
	maxArgumentBytes = 4 << 20
	maxImageBytes    = 128 << 20

	maxStops       = 256
	maxStopBytes   = 1024
	maxBiases      = 1 << 18
	maxBiasTexts   = 1024
	maxChoiceTexts = 1 << 16
)
