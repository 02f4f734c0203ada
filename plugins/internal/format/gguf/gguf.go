// Package gguf reads and writes GGUF files. [Open] is Ollama's reader, and [Write] is our own writer. Only the packages
// under format import Ollama's, so the engines use its types through the aliases here.
package gguf

import "github.com/ollama/ollama/fs/gguf"

type (
	// File is an open GGUF file. Its header is read lazily.
	File = gguf.File
	// Value is the value of a metadata key.
	Value = gguf.Value
	// TensorInfo is a tensor's entry in the header.
	TensorInfo = gguf.TensorInfo
	// TensorType is ggml's type of a tensor's elements.
	TensorType = gguf.TensorType
	// FileType is the value of general.file_type.
	FileType = gguf.FileType
)

// The types that Tacho writes.
const (
	TensorTypeF32   = gguf.TensorTypeF32
	TensorTypeF16   = gguf.TensorTypeF16
	TensorTypeQ4K   = gguf.TensorTypeQ4_K
	TensorTypeMXFP4 = gguf.TensorTypeMXFP4
	FileTypeF16     = gguf.FileTypeF16
)

// Open opens a file. The caller closes the result.
func Open(path string) (*File, error) { return gguf.Open(path) }
