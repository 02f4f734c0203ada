// Package testmodel writes checkpoints of random weights, for tests and benchmarks. Any bits are a valid
// EXL3 tile, so no quantizer is needed. A tensor's values depend only on its name, shape and format.
package testmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Options says how the weights are stored. The zero value gives plain BF16 in one file.
type Options struct {
	// DType is that of plain tensors: "BF16", "F16" or "F32".
	DType string
	// MXFP4 stores gpt-oss's experts so.
	MXFP4 bool

	// Rates makes the checkpoint EXL3. The layers' matrices cycle through them, and routers stay plain.
	Rates    []exl3.Rate
	Codebook exl3.Codebook
	// HeadRate is the rate of the output head, which EXL3 stores even in a tied model. Zero gives padded F16.
	HeadRate exl3.Rate
	// LegacySigns stores signs in place of scales. That makes outputs large, so it applies only to
	// the matrices that a norm follows: attention's output and the MLPs' down projections.
	LegacySigns bool

	// These are as in [checkpoint.Writer].
	ShardBytes int64
	Unaligned  bool
}

// Plain takes a type of floats, or "MXFP4".
func Plain(dtype string) Options {
	if dtype == "MXFP4" {
		return Options{MXFP4: true}
	}
	return Options{DType: dtype}
}

// FourBits is how most EXL3 checkpoints are stored.
func FourBits() Options {
	return Options{Rates: []exl3.Rate{exl3.Bits(4)}, Codebook: exl3.Mul1, HeadRate: exl3.Bits(6), Unaligned: true}
}

// Write makes dir a checkpoint with that config.json. It has no tokenizer.
func Write(dir string, config []byte, o Options) error {
	if err := writeConfig(dir, config, o); err != nil {
		return err
	}
	c, err := checkpoint.Open(dir)
	if err != nil {
		return err
	}
	return writeRandom(dir, c.Model, o)
}

// WriteLike makes dir a checkpoint with the shape, tokenizer and other small files of the folder source.
func WriteLike(dir, source string, o Options) error {
	c, err := checkpoint.Open(source)
	if err != nil {
		return err
	}
	if err := copySmallFiles(dir, c, o); err != nil {
		return err
	}
	return writeRandom(dir, c.Model, o)
}

func copySmallFiles(dir string, source *checkpoint.Checkpoint, o Options) error {
	config, err := os.ReadFile(source.Path(hf.ConfigFile))
	if err != nil {
		return err
	}
	if err := writeConfig(dir, config, o); err != nil {
		return err
	}
	return source.CopySmallFiles(dir)
}

// writeConfig starts a checkpoint, with a quantization_config that is true of it.
func writeConfig(dir string, config []byte, o Options) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s: the folder is not empty", dir) // it may hold a real model
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(config, &keys); err != nil {
		return err
	}
	delete(keys, "quantization_config")
	if o.MXFP4 {
		keys["quantization_config"] = []byte(`{"quant_method": "mxfp4"}`)
	}
	if len(o.Rates) > 0 {
		keys["quantization_config"] = fmt.Appendf(nil, `{"quant_method": "exl3", "bits": %s, "head_bits": %s, "codebook": %q}`,
			o.Rates[0], cmp.Or(o.HeadRate, exl3.Bits(16)), o.Codebook)
	}
	config, err := json.MarshalIndent(keys, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, hf.ConfigFile), config, 0o644)
}
