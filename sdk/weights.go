package sdk

// Weights describes a model's weights, for the lists that people read. What an engine does not know stays zero.
type Weights struct {
	// Format is the kind of file that the engine runs, such as "gguf" or "safetensors".
	Format string
	// Architecture is that format's name for the model's family, such as "llama".
	Architecture string
	// Type says how they are stored, such as "Q4_K_M", "BF16" or "EXL3".
	Type string
	// Bytes is their stored size, or an estimate of it for weights that the engine converts.
	Parameters, Bytes int64
	// Hidden is the length of a token's vector.
	Hidden int
}
