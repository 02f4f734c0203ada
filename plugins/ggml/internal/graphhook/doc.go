// Package graphhook puts Tacho's CPU kernels for attention, matrix products and the delta rule into libllama's graphs.
// ggml's own kernels give results that change with the batch size, and are slow for the few rows of concurrent
// decoding, drafts and experts. Start at [Install], claim and compute.
//
// libllama passes each node of a graph to a callback before computing it. This callback turns each node that it can
// handle into a custom operation. ggml calls that on its own threads, which the hook lends to a [team.Team].
//
// At load, probe has ggml compute a node of each kind both ways. Any mismatch turns the hook off.
//
// libllama gives a graph no positions, and stores cells in any order, but attention must sum in the order of positions
// to be exact. So each position is written into the lowest bits of 24 elements of the first layer's key, which forks
// and snapshots then copy.
//
// ggml's threads enter Go through the runtime's own symbols, as functions exported by cgo do. Check entry_amd64.s and
// keepThreads for each new version of Go.
package graphhook
