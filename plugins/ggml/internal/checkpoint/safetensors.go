package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/internal/fileid"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// quantizeBuffer bounds the rows that libllama holds while quantizing. Its default is 8 GiB.
const quantizeBuffer = 256 << 20

// conversion is a safetensors source and the type that it is wanted in.
type conversion struct {
	folder *hf.Folder
	plan   *convert.Plan
	typ    weightType
	// source identifies the files' content. It is set only when converting.
	source fileid.ID
}

func newConversion(src sdk.Source) (c conversion, err error) {
	if c.folder, err = hf.Open(src.Path); err != nil {
		return c, err
	}
	if c.plan, err = convert.New(c.folder); err != nil {
		return c, err
	}
	if src.Type == "" && c.plan.Encoder.Pooling != 0 {
		// Encoders are small, and their vectors get compared with other programs', so they are not quantized by default.
		src.Type = "F16"
	}
	c.typ, err = typeOf(src)
	return c, err
}

func inspectSafetensors(src sdk.Source) (Header, error) {
	c, err := newConversion(src)
	if err != nil {
		return Header{}, err
	}
	local := src.Revision == ""
	if local || c.folder.HasTokenizer() {
		if err := c.plan.CheckTokenizer(); err != nil {
			return Header{}, err
		}
	}
	if local || c.folder.HasWeights() {
		if err := c.plan.CheckWeights(); err != nil {
			return Header{}, err
		}
	}
	planned := outline{c.plan.Metadata(), c.typ.sizes(c.plan.Tensors())}
	var weights int64
	for _, bytes := range planned.tensorBytes {
		weights += bytes
	}
	h := Header{
		Arch:           c.plan.Arch,
		TrainedContext: c.plan.Context,
		VocabSize:      c.plan.VocabSize,
		ChatTemplate:   c.folder.ChatTemplate,
		Infill:         c.folder.Infill(),
		WeightBytes:    weights,
		Sizes:          planned.sizes(c.plan.Arch, c.plan.VocabSize),
		Tensors:        planned.tensorBytes,
		Type:           c.typ.name,
		Parameters:     c.parameters(),
		Files:          c.folder.Files(),
		Sampling:       c.folder.Sampling,
		Encoder:        c.plan.Encoder,
		HeadLeftOut:    c.plan.MTPError(),
	}
	planned.readHead("", &h)
	return h, nil
}

// run converts inside a scratch folder, and returns the path of the result.
func (c conversion) run(ctx context.Context, scratch string, progress func(string)) (string, error) {
	progress("converting to F16")
	f16 := filepath.Join(scratch, "F16.gguf")
	f, err := os.Create(f16)
	if err != nil {
		return "", err
	}
	if err := errors.Join(c.plan.Write(ctx, f), f.Close()); err != nil {
		return "", err
	}
	if c.typ.ftype == llama.FtypeMostlyF16 {
		return f16, nil
	}

	progress("quantizing to " + c.typ.name)
	if err := ctx.Err(); err != nil {
		return "", err
	}
	quantized := filepath.Join(scratch, c.typ.name+".gguf")
	params := llama.ModelQuantizeDefaultParams()
	params.Ftype = c.typ.ftype
	params.NThread = int32(runtime.GOMAXPROCS(0)) // libllama's default ignores a CPU quota
	params.MaxBufSize = quantizeBuffer
	if c.folder.Quantization == model.MXFP4 {
		var pinner runtime.Pinner
		defer pinner.Unpin()
		params.TensorTypes = keepExperts(&pinner)
	}
	if llama.ModelQuantize(f16, quantized, &params) != 0 {
		return "", fmt.Errorf("%s: libllama could not quantize it to %s in %s", c.folder.Dir, c.typ.name, scratch)
	}
	return quantized, nil
}

// keepExperts returns a list of tensor type overrides that makes libllama copy MXFP4 experts unchanged.
func keepExperts(pinner *runtime.Pinner) *byte {
	pattern := []byte(Experts + "\x00")
	list := &[2]struct { // An empty entry ends the list.
		pattern *byte
		typ     gguf.TensorType
	}{{&pattern[0], gguf.TensorTypeMXFP4}}
	pinner.Pin(&pattern[0])
	pinner.Pin(list)
	return (*byte)(unsafe.Pointer(list))
}
