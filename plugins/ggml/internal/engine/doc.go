// Package engine is the ggml engine's plugin. It runs GGUF models on libllama, llama.cpp's library, in process.
//
// Start at [Plugin]. A load has three stages: inspect reads headers without the library, prepare installs and loads the
// library and does every check that needs no memory, and prepared.Load places and loads the weights. A generating model
// is a [sched.Model] (model.go), and model_with_head.go keeps a draft head in step with it.
//
// # Sequences
//
// A fork copies a whole sequence and then truncates it, since several of libllama's kinds of memory abort when asked to
// copy a part. A fork gets its own copy of a sliding window, since libllama never reuses a shared cell. split.go
// divides the steps that libllama would compute wrongly as one batch.
//
// A recurrent model rolls back rejected draft tokens in one of two ways (rollback.go). libllama can keep earlier
// states, but they survive only a step whose spans have equal lengths. For any other draft the state is copied first,
// and Truncate restores it and replays the accepted tokens at once, so that no other code meets a half-truncated
// sequence.
//
// # Embedding and reranking
//
// These models (encoder*.go) keep nothing between steps, so they bypass the scheduler: encoderQueue fills each step in
// the order that package fair gives. BERT follows transformers where libllama does not. It uses package wordpiece, and
// a reranker's file holds each token once for each token type (see [convert.SecondTypeKey]).
//
// # New versions of llama.cpp
//
// Nothing checks the buffer sizes that log.go parses from libllama's log, or testmodel/testdata/gpu.c, which mirrors
// ggml's backend structs. Run make test-runtime on each new version.
package engine
