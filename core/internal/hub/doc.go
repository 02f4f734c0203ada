// Package hub turns a model's source into files on this machine. It downloads from Hugging Face into the cache that
// huggingface_hub uses, and from Ollama's registry. It goes by file names, and reads no model format.
//
// Start at [ParseSource] and [Client.Resolve]. [cache] describes the files, and choose.go picks among a repository's.
//
// Other programs share the cache, so a removal needs proof. Tacho marks every blob and link that it creates (owned.go),
// and [Client.Remove] deletes only those.
package hub
