package vision

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"runtime"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/mtmd"

	"github.com/tacho/tacho/plugins/ggml/internal/picture"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

const maxCachedSizes = 4096

// source is one image of a request. Scaled for the encoder it takes tens of megabytes, so it stays an encoded file
// while it waits, and for good if the KV cache already has it.
type source struct {
	file []byte
	size image.Point
	// scaled is set from the first tile that is computed until the last. abandoned frees it if that never comes.
	scaled    mtmd.InputChunks
	abandoned runtime.Cleanup
}

// tile is the Data of a [vocab.Tile].
type tile struct {
	of           *source
	chunk, cells uint64
	last         bool
}

// Read checks an image, and lays out its cells. It is safe for concurrent use.
func (p *Projector) Read(file []byte) (vocab.Image, error) {
	digest := sha256.Sum256(file)
	size, err := p.measure(file, digest)
	if err != nil {
		return vocab.Image{}, err
	}
	read, err := p.layOut(&source{file: file, size: size})
	read.Digest = digest
	return read, err
}

// measure decodes a new file whole, so that a damaged one is refused before its request is admitted.
func (p *Projector) measure(file []byte, digest [sha256.Size]byte) (image.Point, error) {
	p.sizesMu.Lock()
	size, known := p.sizes[digest]
	p.sizesMu.Unlock()
	if known {
		return size, nil
	}
	p.decoding.Lock()
	decoded, err := picture.Decode(file)
	p.decoding.Unlock()
	if err != nil {
		return size, err
	}
	p.sizesMu.Lock()
	defer p.sizesMu.Unlock()
	if len(p.sizes) == maxCachedSizes {
		clear(p.sizes)
	}
	p.sizes[digest] = decoded.Size
	return decoded.Size, nil
}

func (p *Projector) layOut(s *source) (out vocab.Image, _ error) {
	chunks, err := p.cut(picture.Picture{Size: s.size})
	if err != nil {
		return out, err
	}
	defer mtmd.InputChunksFree(chunks)
	var latest *tile
	for i := range mtmd.InputChunksSize(chunks) {
		chunk := mtmd.InputChunksGet(chunks, i)
		if mtmd.InputChunkGetType(chunk) == mtmd.InputChunkTypeText {
			for _, mark := range mtmd.InputChunkGetTokensText(chunk) {
				if mark == llama.TokenNull {
					return out, errors.New("the model's vocabulary lacks the marks that go around its images")
				}
				out.Tokens = append(out.Tokens, int32(mark))
			}
			continue
		}
		latest = &tile{of: s, chunk: i, cells: mtmd.InputChunkGetNTokens(chunk)}
		cells := int(latest.cells)
		if cells == 0 || p.batch > 0 && cells > p.batch {
			return out, unfit(s.size)
		}
		out.Tiles = append(out.Tiles, vocab.Tile{At: len(out.Tokens), Cells: cells, Data: latest})
		out.Tokens = append(out.Tokens, slices.Repeat([]int32{vocab.ImageCell}, cells)...)
	}
	if latest == nil {
		return out, unfit(s.size)
	}
	latest.last = true
	return out, nil
}

// cut scales a picture and splits it into marker tokens and tiles. Without pixels, it only computes their counts.
func (p *Projector) cut(pic picture.Picture) (mtmd.InputChunks, error) {
	bitmap := mtmd.BitmapInit(uint32(pic.Size.X), uint32(pic.Size.Y), pic.RGB)
	if bitmap == 0 {
		return 0, unfit(pic.Size)
	}
	defer mtmd.BitmapFree(bitmap)
	chunks := mtmd.InputChunksInit()
	if mtmd.TokenizeFromParts(p.context, chunks, []*mtmd.InputPart{mtmd.NewInputBitmapPart(bitmap)}, false) != 0 {
		mtmd.InputChunksFree(chunks)
		return 0, unfit(pic.Size)
	}
	return chunks, nil
}

func unfit(size image.Point) error {
	return sdk.Errorf(sdk.Invalid, "this model cannot take an image of %d × %d pixels", size.X, size.Y)
}

// Compute encodes a span's tile into the context at a position, and returns the position that follows it.
// One goroutine calls it.
func (p *Projector) Compute(context llama.Context, span sched.Span, at llama.Pos) (next llama.Pos, _ error) {
	t := span.Tile.(*tile)
	defer runtime.KeepAlive(t.of)
	if err := p.scale(t.of); err != nil {
		return 0, err
	}
	if t.last {
		defer t.of.release()
	}
	chunk := mtmd.InputChunksGet(t.of.scaled, t.chunk)
	if mtmd.InputChunkGetNTokens(chunk) != t.cells {
		return 0, errors.New("libmtmd cut the image otherwise than it had counted")
	}
	if status := evalChunk(p.context, context, chunk, at, llama.SeqId(span.Seq), int32(llama.NBatch(context)), false, &next); status != 0 {
		return 0, fmt.Errorf("computing an image failed with status %d", status)
	}
	return next, nil
}

func (p *Projector) scale(s *source) error {
	if s.scaled != 0 {
		return nil
	}
	decoded, err := picture.Decode(s.file)
	if err != nil {
		return err
	}
	if s.scaled, err = p.cut(decoded); err == nil {
		s.abandoned = runtime.AddCleanup(s, mtmd.InputChunksFree, s.scaled)
	}
	return err
}

func (s *source) release() {
	s.abandoned.Stop()
	mtmd.InputChunksFree(s.scaled)
	s.scaled = 0
}
