package quantize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// inspectWeights reads every tensor that is not ignored, so that a bad value stops the run at its start and not hours
// later. It returns a digest of the tensors.
func inspectWeights(ctx context.Context, tensors map[string]hf.Tensor, ignored func(string) bool) (string, error) {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		if strings.HasSuffix(name, ".trellis") {
			return "", fmt.Errorf("%s: already quantized, as it has %s: quantize the original weights", t.Path, name)
		}
		if !checkpoint.IsFloat(t.DType) || ignored(name) {
			continue
		}
		err := eachChunk(t, func(chunk []byte) error {
			digest.Write(chunk)
			if value, found := exceedsFP16(t.DType, chunk); found && math.Abs(float64(value)) <= math.MaxFloat32 {
				return fmt.Errorf("%s: tensor %s holds %v, which is too large for half precision", t.Path, name, value)
			} else if found {
				return fmt.Errorf("%s: tensor %s holds %v, and weights must be finite", t.Path, name, value)
			}
			return ctx.Err()
		})
		if err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

// exceedsFP16 finds a value that FP16 cannot hold. EXL3 stores scales, biases and plain tensors in FP16.
func exceedsFP16(dtype string, data []byte) (value float32, found bool) {
	const greatest = 65504
	// A float's last byte holds the top of its exponent, which rules out nearly every value without decoding it.
	float := hf.Floats[dtype]
	for end := float.Bytes; end <= len(data); end += float.Bytes {
		if data[end-1]&0x7F >= 0x47 {
			if value = float.Decode(data[end-float.Bytes:]); !(value >= -greatest && value <= greatest) {
				return value, true
			}
		}
	}
	return 0, false
}

func eachChunk(t hf.Tensor, visit func([]byte) error) error {
	buffer := make([]byte, min(t.Data.Size(), 1<<20))
	for at := int64(0); at < t.Data.Size(); at += int64(len(buffer)) {
		chunk := buffer[:min(int64(len(buffer)), t.Data.Size()-at)]
		if _, err := t.Data.ReadAt(chunk, at); err != nil {
			return hf.FileError(t.Path, err)
		}
		if err := visit(chunk); err != nil {
			return err
		}
	}
	return nil
}

// convert gives a tensor of floats in another type, to be read once and closed.
func convert(t hf.Tensor, dtype string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		writer.CloseWithError(eachChunk(t, func(chunk []byte) error {
			_, err := writer.Write(hf.EncodeFloats(dtype, checkpoint.DecodeFloats(t.DType, chunk)))
			return err
		}))
	}()
	return reader
}
