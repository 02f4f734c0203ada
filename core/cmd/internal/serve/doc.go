// Package serve is "tacho serve". It connects the pool, the inference pipeline, the history and the API, and handles
// signals, reloads and rescans.
//
// Start reading at [run] and [newServer]. reload.go applies a new config, scan.go polls for new models, and
// llamaflags.go translates llama-server's command line.
//
// A reload replaces the router and keeps everything else. So routes hold no state, and a request finishes under the keys
// and the [pool.Catalog] that it began with. A rescan replaces only the models whose files changed, and never reads the
// config file.
package serve
