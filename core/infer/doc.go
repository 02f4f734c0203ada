// Package infer is the request pipeline that every API dialect translates onto: a typed [Request] goes in, and typed
// events and one [Reply] come out. It is not public API.
//
// Start at [Service.Start], in run.go. A request takes these steps:
//
//  1. The defaults of its model or preset fill in what the client left out (defaults.go). Presets of one model share
//     its engine, and differ only in these defaults. No request changes how a model is loaded.
//  2. Its key's limiter admits it, and makes a reservation for it (limiter.go, reservation.go).
//  3. It acquires the model from the pool, and holds it until the engine has returned.
//  4. It is checked against what the engine can do, and its prompt is built (prepare.go, params.go, input.go).
//  5. Each choice makes one call to the engine (choice.go), and a replyBuilder turns the deltas into blocks of text,
//     reasoning and tool calls (builder.go).
//  6. It gets its [report.Record], however it ended.
//
// If the engine refuses a request before admitting any of it, steps 4 and 5 may be repeated with less: without a
// strict format, old turns, a tool's images or a default sampler.
//
// # Usage
//
// A request's usage so far is kept only in its [report.Flight]. The choices write to it, and the reservation, the
// events and the record read from it.
//
// A key may overdraw its token budget, because a request's cost is known only when it ends. A request is admitted
// while any of the budget is left, so none is too large ever to run.
//
// # Slow clients
//
// An engine never waits for a client. Events go into a bounded queue, and the request is cancelled if that overflows.
//
// # Prompts
//
// A prompt is a list of parts, so that a client's text is never read as a control token. Only a chat template makes
// control tokens, or the client of a raw-prompt route. The server adds BOS, and an engine never does.
//
// This package also writes the prompt of a fill-in-the-middle request, and only a proxy gets such a request whole.
// An editor's window keeps its start as the file grows, so that the prompt stays cached (infill_window.go).
package infer
