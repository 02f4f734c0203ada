// Package checkpoint turns a model's source into a GGUF file that libllama can load. Start at [Inspect], which reads
// headers without libllama, and [Prepare], which converts safetensors with package convert and keeps the result in a
// [Store].
//
// A source is a GGUF file or any part of a split one, a folder of GGUF files, or a safetensors folder or one of its
// weight files. Any fault in a source is an [*sdk.Error] that names the file and the cause.
//
// memory.go derives from a header the cache sizes that package offload plans with.
//
// head.go describes a file's draft head, and head_fit.go decides whether it fits a model. libllama aborts on a head
// that it cannot compute, so head_fit.go lists the supported architectures by version. Check those lists for each new
// version of llama.cpp.
//
// A conversion is removed only with proof that its source is gone. origin.go records the source's file system and
// inode, so that a deleted source is not confused with an unmounted one.
package checkpoint
