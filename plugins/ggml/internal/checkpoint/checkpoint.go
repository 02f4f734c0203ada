package checkpoint

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/sdk"
)

// Header describes a checkpoint, from its metadata alone.
type Header struct {
	// Arch is the GGUF architecture, such as "llama".
	Arch           string
	TrainedContext int
	// OriginalContext is the longest context for which a LongRoPE model uses its short factors, or 0 for other models.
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
	// Tensors has each tensor's size in bytes, by name.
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
	// HeadLeftOut is why a folder's conversion will lack the MTP head that its config declares, or nil.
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

// Prepare returns the GGUF file to load. That is the source's own file (the first part, if it is split), or a
// conversion that is kept under privateDir. It also removes the conversions whose sources are gone. libllama must be
// loaded and initialised.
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
