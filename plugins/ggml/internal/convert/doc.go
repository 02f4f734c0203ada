// Package convert turns a Hugging Face safetensors folder into an F16 GGUF file, in pure Go. Start at [New] and [Plan.Write].
//
// It converts BERT, and the decoder families that package model describes. architecture.go says what libllama
// hard-codes for each family, so a new family needs a line there. names.go maps the tensors' names. A model that
// libllama would compute differently is refused.
//
// libllama infers control and end tokens from their spelling. So a converted file also carries the original tokenizer's
// pipeline ([tokenizer.Original]), from which the ggml engine builds the same vocabulary as exl.
package convert
