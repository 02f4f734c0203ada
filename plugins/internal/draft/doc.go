// Package draft is speculative decoding: it proposes draft tokens, learns their acceptance rates, and decides how many
// are worth verifying in each step. Start at [Planner.Propose]. Package output does the verification.
//
// There are three kinds of [Drafter]:
//
//   - [ModelFree] takes tokens from n-gram lookup and from the request's grammar, at almost no cost.
//   - [OfModel] runs a draft model.
//   - [OfHead] runs an engine's [Head]: MTP, EAGLE-3 or DFlash.
//
// A draft model or a head is called a network here. It runs only while it is expected to save time, and otherwise backs
// off.
//
// The planner goes by measurement. It keeps the cost of each step size for each number of requests, and compares it
// with a step without drafts, which it times now and then. Acceptance rates and earlier replies are kept for each cache
// scope, so that one client's counts reveal nothing of another's text.
//
// A head belongs to its engine, and the planner only asks it for logits. The engine carries the head's cells through
// forks and snapshots, and feeds it hidden states in batches, so a head that is backing off costs little. Package
// headtest checks an implementation.
package draft
