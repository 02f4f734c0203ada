package vision

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/mtmd"
	"github.com/tacho/tacho/plugins/internal/format/gguf"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Check verifies that a projector fits a model, without loading the weights of either. log is a callback as for
// llama.LogSet, and gets the reason if libmtmd refuses the file.
func Check(path string, model llama.Model, log uintptr) error {
	if err := loadLibrary(); err != nil {
		return fmt.Errorf("the runtime has no usable libmtmd: %w", err)
	}
	if head, err := hf.Peek(path); err != nil {
		return err
	} else if !bytes.HasPrefix(head, []byte("GGUF")) {
		return errors.New("it is not a GGUF file")
	}
	if err := checkHeader(path, model); err != nil {
		return err
	}
	// libmtmd has found all its tensors when it begins to read them, and the load is cancelled there.
	mtmd.LogSet(log)
	params, found := mtmd.ContextParamsDefault(), false
	params.UseGPU, params.Warmup = false, false
	params.SetProgressCallback(func(float32, uintptr) bool { found = true; return false })
	defer params.SetProgressCallback(nil)
	if _, err := mtmd.InitFromFile(path, model, params); err == nil || !found {
		return errRefused
	}
	return nil
}

// checkHeader finds the faults that libmtmd would report only after reading the weights, or never: it accepts a
// truncated last tensor.
func checkHeader(path string, model llama.Model) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	file, err := gguf.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	width, fits := llama.ModelNEmbd(model), false
	for _, t := range file.TensorInfos() {
		if file.TensorDataOffset()+int64(t.Offset)+t.NumBytes() > info.Size() {
			return fmt.Errorf("truncated: tensor %s runs past the end, at %d bytes", t.Name, info.Size())
		}
		// Some matrix after the encoder's layers must have outputs of the model's width.
		if !strings.HasPrefix(t.Name, "v.blk.") {
			fits = fits || slices.Contains(t.Shape, uint64(width)) || slices.Contains(t.Shape, uint64(llama.ModelNEmbdInp(model)))
		}
	}
	switch {
	case file.Err() != nil:
		return fmt.Errorf("its GGUF header is truncated or corrupt: %w", file.Err())
	case !file.KeyValue("has_vision_encoder").Bool(): // The reader puts "clip." before it.
		return errors.New("it has no image encoder")
	case !fits:
		return fmt.Errorf("it was made for another model: none of its outputs has this one's width of %d", width)
	}
	return nil
}
