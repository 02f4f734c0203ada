package sched

import (
	"crypto/sha256"
	"slices"

	"github.com/tacho/tacho/plugins/internal/prefix"
)

// ImageCell stands among token ids for one cell of an image.
const ImageCell = -1

// Image is a picture as a model reads it.
type Image struct {
	// Digest is that of the file.
	Digest [sha256.Size]byte
	// Tokens holds the model's marks, and an [ImageCell] for each cell of the tiles.
	Tokens []int32
	Tiles  []Tile
}

// Tile is a run of an image's cells that is encoded, computed and cached whole.
type Tile struct {
	// At is where it begins in the image's Tokens.
	At, Cells int
	// Data is the model's own, and comes back to it in [Span.Tile].
	Data any
}

// content is a sequence of tokens. Its tiles are in order, and may go on past the tokens.
type content struct {
	tokens []int32
	tiles  []prefix.Tile
}

func (c content) stored() prefix.Content { return prefix.Content{Tokens: c.tokens, Tiles: c.tiles} }

// common is the length of the prefix that two sequences share. It never ends inside a tile.
func (c content) common(other content) int { return c.stored().Common(other.stored()) }

// boundary is the last place at or before n that is not inside a tile.
func (c content) boundary(n int) int {
	for _, tile := range c.tiles {
		if tile.Start < n && n < tile.End {
			return tile.Start
		}
	}
	return n
}

// input is a tokenized prompt.
type input struct {
	content
	// tileData has an entry for each tile.
	tileData []any
}

func (in *input) addImage(image Image) {
	for _, tile := range image.Tiles {
		start := len(in.tokens) + tile.At
		in.tiles = append(in.tiles, prefix.Tile{Start: start, End: start + tile.Cells, Digest: image.Digest})
		in.tileData = append(in.tileData, tile.Data)
	}
	in.tokens = append(in.tokens, image.Tokens...)
}

// pendingText is the number of pending tokens before the next tile.
func (j *job) pendingText() int {
	if n := slices.Index(j.pending(), ImageCell); n >= 0 {
		return n
	}
	return len(j.pending())
}

func (j *job) atTile() bool { return j.pending()[0] == ImageCell }

// tileSpan computes the tile that a job is at.
func (j *job) tileSpan() Span {
	i := slices.IndexFunc(j.tiles, func(tile prefix.Tile) bool { return tile.Start == len(j.slot.tokens) })
	span := j.span(j.tiles[i].End-j.tiles[i].Start, 0)
	span.Tile = j.tileData[i]
	return span
}
