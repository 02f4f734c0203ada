// Package head drafts tokens from a model's hidden states, with an MTP, EAGLE-3 or DFlash head. It implements
// [draft.Head], and the draft planner only asks it for logits. Start at [Head]. Package checkpoint decides which head
// fits which model.
//
// A head mirrors the model's sequences in its own KV caches, so the engine must tell it of every step, fork, truncation
// and snapshot. Its positions count only text, so an image leaves no gap.
//
// The hidden states of new tokens are queued, and fed to the head in one batch when a draft is wanted or enough have
// gathered. So a head that is not being used costs little.
package head
