// Package sched is the scheduling loop that the native engines share: continuous batching, chunked prefill and
// preemption, over a [Model] that only computes. Start at Scheduler.iterate, in loop.go.
//
// Each request is a job, which is either waiting or running. A running job has one of Config.Parallel slots, and a
// sequence in the KV cache. Each iteration of the loop does three things:
//
//   - admit.go moves jobs from waiting to running, in fair-share order, and preempts running ones to make room. A job
//     stays waiting while another is prefilling its prefix, so that the prefix is computed once.
//   - batch.go builds the step's batch: a token for each decoding job, and then chunks of prompts. speculate.go adds
//     draft tokens to a batch that only decodes.
//   - step.go runs the model and has the logits sampled. If the KV cache is full it evicts, shrinks the batch, or
//     preempts. timing.go then divides the step's time among the jobs.
//
// Everything else has its own package: params reads a request, output samples and verifies draft tokens, kvcache is the
// prefix cache, draft chooses the drafts, and sdk/fair decides which tenant goes next. The fair-share policy runs here,
// and not in the server, because only the scheduler can preempt. So a native engine gets every request at once.
//
// The loop never waits for a client. It appends a job's events to an outbox, which the request's own goroutine drains.
// A job that scores whole distributions leaves the scheduler after each step, of at most maxRowBytes of logits, and its
// reader submits it again. So a slow reader can neither pile them up nor hold a slot.
//
// Jobs that cannot be batched together get time slices (timeslice.go): libllama sets LoRA adapters for a whole context,
// and an image tile is a batch of its own.
//
// The suffix of a fill-in-the-middle prompt is prefilled in short steps, and the next keystroke's request overwrites it
// (infill.go).
package sched
