// Package kv is the paged KV cache of exl, for any device. It tracks each sequence's pages, sliding window and
// recurrent state, and owns no tensors: a [Cache] tells the device's [Memory] what to copy.
//
// Start at [Plans], which sizes a cache, and [Cache.Extend], which makes room for a step. table.go maps sequences to
// pages, snapshot.go saves and restores them, and mtp.go keeps the hidden states that an MTP head has yet to read.
//
// A recurrent state absorbs only committed tokens. The scheduler marks the draft tokens of each span, and an [Extent]
// records where they begin. The device keeps their inputs beside the state, so rejecting them costs nothing.
package kv
