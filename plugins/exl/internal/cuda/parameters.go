package cuda

import "github.com/tacho/tacho/plugins/exl/internal/cuda/driver"

// This file mirrors kernels/parameters.h, which explains the fields. A test compares the two.

const (
	blockSize                = 128
	stripOutputs, unitInputs = 32, 64
	plainRate                = 32
	fusedWarps, fusedRows    = 8, 8
	fusedBlocksPerProcessor  = 3
	gemmRows                 = 64
	taskWarps                = 4
	pageTokens, tileQueries  = 32, 16
	topCount, topChunk       = 64, 2048
	topThreads               = 512
)

type product struct {
	weights, u, v, bias, x, scales, sums          driver.Pointer
	inputs, outputs, rate, codebook, rows, splits int32
}

type products struct {
	each  [3]product
	count int32
}

type token struct{ id, position, page int32 }

type tile struct{ first, count, table int32 }

type expansion struct {
	product product
	plain   driver.Pointer
}

type embedding struct {
	matrix         product
	tokens, hidden driver.Pointer
	scale          float32
}

type residual struct {
	update                          product
	next                            products
	hidden, picks, updateNorm, norm driver.Pointer
	size, width                     int32
	epsilon                         float32
}

type gating struct {
	gate, up, down product
	activation     int32
}

type attention struct {
	projections                                                   products
	output                                                        product
	tokens, tiles, tables, angles, queryNorm, keyNorm             driver.Pointer
	queries, cache, partials, masses                              driver.Pointer
	pageHalves                                                    int64
	heads, kvHeads, headSize, headWidth, window, tileCount, parts int32
	scale, epsilon                                                float32
}

type selection struct {
	logits, keys, best, masses driver.Pointer
	count, stride, chunk       int32
}
