// Package kvcache is the prefix cache of the native engines. Every sequence of a model keeps its tokens for later
// requests until its space is needed. It then moves to RAM or to disk, and comes back if that is quicker than computing
// it again. Start at [Cache.Fetch] and [Cache.Admit], in admit.go. [Live] tracks what is in the KV cache itself, and
// package prefix stores what has left it.
//
// The cache is just the model's idle sequences, each in a slot. There is no tree of blocks, because libllama takes no
// page tables, a fork shares its source's cells anyway, and comparing a prompt with a few dozen sequences takes
// microseconds.
//
// A snapshot is a whole sequence. libllama saves nothing smaller, and a self-contained file is simple to check and to
// evict. A snapshot is restored into an idle slot, where admission finds it like any live prefix.
//
// A recurrent or sliding-window model cannot resume from every position, and has few sequences, since each takes much
// memory. For those the cache saves checkpoints. A checkpoint holds only what later tokens overwrite: the recurrent
// state or the window. It can roll back any sequence, live or restored, that begins with the same tokens.
//
// An engine must change its [Snapshotter]'s Layout whenever it changes what its cells hold.
package kvcache
