package sched

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/vocab"
)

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

func newInput(prompt vocab.Input) input {
	in := input{content: content{tokens: prompt.Tokens}}
	for _, tile := range prompt.Tiles {
		in.tiles = append(in.tiles, prefix.Tile{Start: tile.At, End: tile.At + tile.Cells, Digest: tile.Digest})
		in.tileData = append(in.tileData, tile.Data)
	}
	return in
}

// pendingText is the number of pending tokens before the next tile.
func (j *job) pendingText() int {
	if n := slices.Index(j.pending(), vocab.ImageCell); n >= 0 {
		return n
	}
	return len(j.pending())
}

func (j *job) atTile() bool { return j.pending()[0] == vocab.ImageCell }

// tileSpan computes the tile that a job is at.
func (j *job) tileSpan() Span {
	i := slices.IndexFunc(j.tiles, func(tile prefix.Tile) bool { return tile.Start == len(j.slot.tokens) })
	span := j.span(j.tiles[i].End-j.tiles[i].Start, 0)
	span.Tile = j.tileData[i]
	return span
}
