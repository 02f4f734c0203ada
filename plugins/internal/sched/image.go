package sched

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/vocab"
)

func (j *job) setPrompt(prompt vocab.Input) {
	j.Tokens, j.PromptLen = prompt.Tokens, len(prompt.Tokens)
	for _, tile := range prompt.Tiles {
		j.Tiles = append(j.Tiles, prefix.Tile{Start: tile.At, End: tile.At + tile.Cells, Digest: tile.Digest})
		j.tileData = append(j.tileData, tile.Data)
	}
}

// pendingText is the number of pending tokens before the next tile.
func (j *job) pendingText() int {
	if n := slices.Index(j.Pending(), vocab.ImageCell); n >= 0 {
		return n
	}
	return len(j.Pending())
}

func (j *job) atTile() bool { return j.Pending()[0] == vocab.ImageCell }

// tileSpan returns the Span for the image tile that the job computes next.
func (j *job) tileSpan() Span {
	i := slices.IndexFunc(j.Tiles, func(tile prefix.Tile) bool { return tile.Start == len(j.Computed()) })
	span := j.span(j.Tiles[i].End-j.Tiles[i].Start, 0)
	span.Tile = j.tileData[i]
	return span
}
