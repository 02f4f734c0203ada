// Package prefix stores the snapshots of sequences that have left a KV cache, in RAM and on disk, each under a budget.
// It knows which tokens a snapshot is of, and treats its state as opaque bytes. Start at [Store.Put] and [Store.Find].
// evict.go chooses what to evict, and file.go is the file format.
//
// An image's cells are all −1 among the tokens. So [Content.Common] compares the tokens and then the SHA-256 of each
// tile's image, and a common prefix never ends inside a tile.
package prefix
