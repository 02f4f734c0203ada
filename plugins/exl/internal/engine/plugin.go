package engine

import (
	"context"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/params"
	"github.com/tacho/tacho/sdk"
)

// Plugin describes the engine.
func Plugin() sdk.Plugin {
	loader := &native.Loader{Check: prepare}
	return sdk.Plugin{
		Name: "exl", Version: "0.1.0",
		Options: optionSchema, Params: params.Schema, Abilities: native.Abilities(),
		Inspect: inspect, Prepare: loader.Prepare, Open: loader.Open,
	}
}

var optionSchema = sdk.Schema{
	native.ThreadsOption,
	{Name: "kv_type", Type: sdk.TypeString, Choices: []string{"f16", "q8", "q4"}, Doc: "The KV cache's numbers: 16 bits, 8 or 4. Default f16."},
	{Name: "kernels", Type: sdk.TypeString, Choices: kernel.Names, Doc: "Forces a set of CPU kernels. Default: the widest that the processor has."},
}

type options struct {
	Threads int    `json:"threads"`
	KVType  string `json:"kv_type"`
	Kernels string `json:"kernels"`
}

func (o options) kvBits() int {
	switch o.KVType {
	case "q8":
		return 8
	case "q4":
		return 4
	}
	return 16
}

func inspect(_ context.Context, spec sdk.ModelSpec) (sdk.Info, error) {
	c, err := openCheckpoint(spec.Source)
	switch {
	case err != nil || !c.HasTokenizer():
	case c.HasWeights(): // Choosing an engine needs only the tokenizer's pipeline. Prepare decodes the tables.
		_, _, err = bpe.Read(c.Folder)
	default: // Check the whole tokenizer now, so that a bad one fails before the weights are downloaded.
		_, _, err = tokenizer.Load(c.Folder, c.Model.Vocab)
	}
	if err != nil {
		return sdk.Info{}, hf.LeaveToOthers(err)
	}
	sizes := native.WantedSizes(spec, c.Model.TrainedContext)
	var ram, vram sdk.Opt[int64]
	// Errors are ignored here: the weights may not be downloaded yet, and Prepare reports any fault in them or in the settings.
	if weights, err := c.Weights(); err == nil {
		defer weights.Close()
		var o options
		_ = spec.Options.Decode(&o)
		target := source{Checkpoint: c, weights: weights}
		_ = target.chooseMTP(spec.Draft)
		if gpus, _ := chooseGPUs(spec.Devices); len(gpus) > 0 {
			ram, vram = estimateOnGPUs(gpus, spec, target, o.kvBits(), sizes)
		} else {
			ram = sdk.Some(weights.Bytes() + cacheBytes(cpu.Needs(c.Model, o.kvBits()))(sizes))
		}
	}
	info := describe(spec, c, sizes)
	info.RAM, info.VRAM = ram, vram
	return info, nil
}

func openCheckpoint(source sdk.Source) (*checkpoint.Checkpoint, error) {
	c, err := checkpoint.Open(source.Path)
	if err == nil && source.Type != "" {
		return nil, sdk.Errorf(sdk.Unsupported, "%s: %s is a GGUF type, and exl runs weights as they are stored", source.Path, source.Type)
	}
	return c, err
}

func describe(spec sdk.ModelSpec, c *checkpoint.Checkpoint, s native.Sizes) sdk.Info {
	info := native.Describe(spec, s)
	info.Files, info.ChatTemplate, info.Vocab.Size = c.Files(), c.ChatTemplate, c.Model.Vocab
	info.Vocab.Infill, info.Weights = c.Infill(), c.Summary()
	info.Abilities.Draft = info.Abilities.Draft || c.Model.MTP != nil && !spec.Draft.NoMTP
	return info
}
