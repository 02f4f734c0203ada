// Package report turns what engines measured into a request's figures, and sends them to the reply, the log, the
// metrics and the history. No other package derives a rate, so all of those agree. It is not public API.
//
// Start at [Flight], which follows one request and holds a [Sequence] for each call to the engine. [Combine] sums the
// sequences into [Figures], and [Reporter.Finish] publishes the [Record].
//
// These rules hold throughout:
//
//   - Unknown is not zero. A figure that an engine may not know is an [sdk.Opt], and replies leave it out. The one
//     exception is the count of prompt tokens, which is never 0, so a zero [sdk.Usage] means that the engine cannot count.
//   - Time is given a cause only when the cause is known. The time that a call takes to reach the engine counts as
//     prepare_ms only if that engine reports its own waits, since otherwise a queue may be hidden in it.
//   - A cache hit that a caller may not see is removed from everything that would reveal it, the waits included. The
//     one-sentence summary is a pure function of the figures that its reader may see.
//   - The history stores no error message, since one may repeat the client's text. A [Refusal] is stored as its format
//     with only its counts and [Own] strings, and an engine's message only selects one of a fixed list of phrases.
package report
