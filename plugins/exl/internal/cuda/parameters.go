package cuda

import (
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
)

// This file mirrors kernels/parameters.h, which explains the fields. A test compares the two.

const (
	blockSize                = 128
	stripOutputs, unitInputs = 32, 64
	plainRate, mxfp4Rate     = 32, 9
	fusedWarps, fusedRows    = 8, 8
	fusedBlocksPerProcessor  = 3
	gemmRows                 = 64
	taskWarps                = 4
	groupThreads             = 256
	pageTokens, tileQueries  = 32, 64
	widestSlice              = 256
	maxDraftTokens, laneKeys = kv.Rollback, 16
	topCount, topChunk       = 64, 2048
	topThreads               = 512
)

type product struct {
	weights, u, v, bias, x, scales, sums          driver.Pointer
	inputs, outputs, rate, codebook, rows, splits int32
}

//nolint:unused // The host needs only its size.
type group struct{ expert, first, count int32 }

type products struct {
	each            [4]product
	experts, groups driver.Pointer
	groupCount      int32
}

type expansion struct {
	product product
	plain   driver.Pointer
}

type finishing struct {
	products   products
	scale, cap float32
}

type residual struct {
	update                            product
	next                              products
	hidden, picks, updateNorm         driver.Pointer
	norms                             [5]driver.Pointer
	normed                            driver.Pointer
	size, width                       int32
	epsilon, updateScale, hiddenScale float32
}

type norming struct {
	from, weights, to                            driver.Pointer
	parts, size, fromWidth, toWidth, toPartWidth int32
	epsilon, before, kept, after                 float32
}

//nolint:unused // The host needs only its size.
type choice struct {
	expert, row int32
	weight      float32
}

type routes struct {
	choices, experts driver.Pointer
	active           int32
}

type gating struct {
	gate, up, down product
	routes         routes
	activation     int32
	alpha, limit   float32
}

type routing struct {
	router                                                 product
	routes                                                 routes
	choiceBias, expertScales, counts, groups               driver.Pointer
	expertCount, groupCount, groupRows, sigmoid, normalize int32
	scale                                                  float32
}

type dispatch struct {
	gate, up product
	routes   routes
	normed   driver.Pointer
}

type mixing struct {
	down, shared, sharedGate      product
	routes                        routes
	expertNorm, sharedNorm, mixed driver.Pointer
	size, width                   int32
	epsilon                       float32
}

type token struct{ position, table, span int32 }

type tile struct{ first, count int32 }

type attention struct {
	query, key, value, output                                         product
	tokens, tiles, tables, angles, queryNorm, keyNorm, sinks          driver.Pointer
	queries, gates, cache, partials, masses                           driver.Pointer
	pageBytes                                                         int64
	heads, kvHeads, headSize, headWidth, frequencies, normalizeValues int32
	bits, pools, window, tileCount, parts                             int32
	scale, epsilon                                                    float32
}

type span struct{ sequence, row, start, count, committedBefore, committed int32 }

type recurrence struct {
	qkv, a, b                                          product
	tokens, spans, convolution, aLog, dtBias           driver.Pointer
	states, convolved, results                         driver.Pointer
	sequenceFloats                                     int64
	keyHeads, valueHeads, keySize, keyWidth, valueSize int32
	channels, taps, convolvedWidth, resultWidth        int32
	unitEpsilon                                        float32
}

type selection struct {
	logits, keys, best, masses driver.Pointer
	count, stride, chunk       int32
}

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
