package sample

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

//go:generate go run ./generate

var hasAVX2 = isa.AVX2.Runs()

// skip moves the index past the logits that are not above the threshold. It may stop early.
func skip(logits []float32, from int, threshold float32) int {
	if hasAVX2 {
		skipAVX2(&logits[0], len(logits), &from, threshold)
	}
	return from
}
