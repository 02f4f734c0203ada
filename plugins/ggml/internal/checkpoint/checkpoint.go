// Package checkpoint takes a model's source to a GGUF file that libllama can load.
//
// A source is a GGUF file or any part of a split one, a folder of GGUF files, or a safetensors folder or
// one of its weight files. What is wrong with a source is an [*sdk.Error] that names the file and the cause.
package checkpoint

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/sdk"
)

// Header is what a checkpoint says of itself before it is loaded.
type Header struct {
	// Arch is the GGUF architecture, such as "llama".
	Arch           string
	TrainedContext int
	// OriginalContext is the longest for which a GGUF file's longrope has its short factors, or 0.
	OriginalContext int
	VocabSize       int
	ChatTemplate    string
	Infill          sdk.InfillTokens
	// WeightBytes, and the bytes in Sizes and Tensors, are estimates for a source that needs quantizing.
	WeightBytes int64
	Sizes       offload.Model
	// Type is such as Q4_K_M, or empty if the file does not say.
	Type       string
	Parameters int64
	// Tensors has each one's bytes by its name.
	Tensors map[string]int64
	// Files names what a safetensors folder must hold, for download. It is nil for GGUF.
	Files []string
	// Sampling holds the checkpoint's own defaults.
	Sampling sdk.Sampling
	// Encoder is zero for a model that generates text.
	Encoder convert.Encoder
	// Tokenizer is nil for a source that needs converting.
	Tokenizer *tokenizer.Corrections
	Head      Head
	// HeadLeftOut is why the conversion of a folder will lack the MTP head that it names.
	HeadLeftOut error
	trunk       trunk
}

// Inspect checks a source by its headers, without libllama. A safetensors folder that has a Revision
// may be in mid-download, so its tokenizer and weights are checked only if they are there.
func Inspect(src sdk.Source) (Header, error) {
	path, err := locateGGUF(src)
	if err != nil {
		return Header{}, err
	}
	if path != "" {
		return inspectGGUF(path)
	}
	return inspectSafetensors(src)
}

// Prepare returns the GGUF file to load: the source's own (the first, if it is split), or a conversion
// that it keeps under privateDir, from which it removes those that nothing can reach. libllama must be loaded and initialised.
//
// Quantizing cannot be interrupted, so Prepare may outlast ctx.
func Prepare(ctx context.Context, src sdk.Source, privateDir string, progress func(stage string)) (ggufPath string, err error) {
	path, err := locateGGUF(src)
	if err != nil {
		return "", err
	}
	store := Store(privateDir)
	if path != "" {
		store.useFile(ctx, path)
		store.sweep("", origin{})
		return path, nil
	}
	c, err := identify(ctx, src, privateDir)
	if err != nil {
		return "", err
	}
	if c.plan.Caveat != "" {
		hclog.Default().Warn(c.plan.Caveat, "model", c.folder.Name())
	}
	_ = c.plan.CheckWeights() // It finds most faults of an MTP head, and converting reports any other.
	path, err = c.cached(ctx, store, c.origin(src.Path), progress)
	if cause := c.plan.MTPError(); cause != nil && err == nil {
		hclog.Default().Warn("the conversion leaves out the MTP head", "model", c.folder.Name(), "cause", cause)
	}
	return path, err
}
