// Package vision encodes images with libmtmd, and decodes the result into a libllama context. Start at [Projector.Read]
// and [Projector.Compute].
package vision

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"image"
	"sync"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/mtmd"
	"github.com/tacho/tacho/plugins/internal/format/gguf"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
)

var errRefused = errors.New("llama.cpp cannot load it for this model")

// Projector is a model's image encoder: an mmproj file.
type Projector struct {
	// NumbersImages says that an image's positions depend on how many came before it. Each is laid out alone here,
	// which is right only for the first.
	NumbersImages bool

	context mtmd.Context
	// batch bounds a tile whose cells attend to each other, and is 0 if they do not.
	batch int

	// decoding lets one file at a time take the memory for its pixels.
	decoding sync.Mutex
	// sizes caches the dimensions of decoded files by digest, since a chat resends its images with every turn.
	sizes   map[[sha256.Size]byte]image.Point
	sizesMu sync.Mutex
}

// Settings say where a projector computes.
type Settings struct {
	// GPU is 0 for the CPU.
	GPU     llama.GGMLBackendDevice
	Threads int
}

// evalChunk encodes a chunk and decodes it, with the attention and the positions that its model wants.
var evalChunk func(
	_ mtmd.Context, _ llama.Context, _ mtmd.InputChunk, at llama.Pos, _ llama.SeqId, batch int32, logits bool, next *llama.Pos,
) int32

// loadLibrary opens libmtmd. It runs only when a projector is needed, so that a runtime without libmtmd still serves text.
var loadLibrary = sync.OnceValue(func() error {
	return abi.LoadMtmd(map[string]any{"mtmd_helper_eval_chunk_single": &evalChunk})
})

// Load opens a projector that has passed [Check]. Where libmtmd refuses it, the reason is in the log.
func Load(path string, model llama.Model, s Settings) (*Projector, error) {
	params := mtmd.ContextParamsDefault()
	params.UseGPU, params.Device, params.Threads = s.GPU != 0, s.GPU, int32(s.Threads)
	params.Warmup, params.PrintTimings = false, false
	context, err := mtmd.InitFromFile(path, model, params)
	if err != nil {
		return nil, errRefused
	}
	p := &Projector{NumbersImages: kind(path) == "hunyuanvl", context: context, sizes: map[[sha256.Size]byte]image.Point{}}
	if err := p.probe(); err != nil {
		p.Free()
		return nil, err
	}
	return p, nil
}

// kind is libmtmd's name for the family of a projector.
func kind(path string) string {
	file, err := gguf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	return cmp.Or(file.KeyValue("projector_type").String(), file.KeyValue("vision.projector_type").String())
}

// probe lays out a large image, to see that the projector works and what batch it needs.
func (p *Projector) probe() error {
	large, err := p.layOut(&source{size: image.Pt(4096, 4096)})
	if err != nil || !mtmd.DecodeUseNonCausal(p.context, 0) {
		return err
	}
	// Rounding up leaves room for other shapes.
	const step = 256
	for _, tile := range large.Tiles {
		p.batch = max(p.batch, (tile.Cells+step-1)/step*step)
	}
	return nil
}

// ExpectedBatch predicts [Projector.MinBatch] for a model of the given width, before libmtmd is loaded. It is 0 if the
// usual micro-batch is enough.
func ExpectedBatch(path string, width int) int {
	// An image of Gemma 4 has up to 1,120 cells, which attend to each other in all but the E2B and E4B models.
	if kind := kind(path); kind == "gemma4uv" || kind == "gemma4v" && width != 1536 && width != 2560 {
		return 1280
	}
	return 0
}

// MinBatch returns the smallest micro-batch for the model's context. libllama aborts on a tile that it can neither fit nor split.
func (p *Projector) MinBatch() int { return p.batch }

// Free releases the projector.
func (p *Projector) Free() { _ = mtmd.Free(p.context) }
