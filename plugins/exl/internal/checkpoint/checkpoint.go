// Package checkpoint reads and writes a model's weights in safetensors, as EXL3 or as plain floats. Start at [Open] and
// [Checkpoint.Weights].
//
// Every error from reading is an [*sdk.Error] that begins with the file at fault.
package checkpoint

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Checkpoint is a folder that holds a model of a known family.
type Checkpoint struct {
	*hf.Folder
	Model *model.Model
}

// Open reads the small files of a folder, or of the folder that holds a .safetensors file.
// The weights need not be there yet.
func Open(path string) (*Checkpoint, error) {
	if isGGUF(path) {
		return nil, refuseGGUF(path)
	}
	f, err := hf.Open(path)
	if err != nil {
		return nil, orGGUF(path, err)
	}
	m, err := model.Describe(f)
	if err != nil {
		return nil, err
	}
	return &Checkpoint{Folder: f, Model: m}, nil
}

// OpenPlain is like [Open], but refuses a model that is already quantized. It accepts MXFP4, in which gpt-oss is released.
func OpenPlain(path string) (*Checkpoint, error) {
	method := "GGUF"
	if !isGGUF(path) {
		f, err := hf.Open(path)
		if err != nil || f.Quantization == "" || f.Quantization == model.MXFP4 {
			return Open(path)
		}
		path, method = f.Path(hf.ConfigFile), f.Quantization
	}
	return nil, hf.Unsupported(path, "already quantized (%s): quantize the original BF16, F16 or F32 safetensors", method)
}

// CopySmallFiles copies the model's files to dir, except config.json and the weights. It also copies any of the others
// that exist.
func (c *Checkpoint) CopySmallFiles(dir string, others ...string) error {
	for _, name := range append(c.Files(), others...) {
		if name == hf.ConfigFile || strings.Contains(name, ".safetensors") || !c.Has(name) {
			continue
		}
		content, err := os.ReadFile(c.Path(name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
