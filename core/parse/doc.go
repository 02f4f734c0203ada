// Package parse knows how models write reasoning and tool calls. It splits a streamed reply into reasoning, text and
// calls, and writes the grammar that constrains a reply to the same format. Start at [Reply.Plan].
//
// A marker is a fixed string of a format, such as <tool_call>. A format is tagged if it writes each argument between
// markers of its own, and not all of them as one JSON object.
//
// # Formats are data
//
// One [ToolFormat] drives the parser (reader.go), the grammar (grammar*.go) and the example call that a prompt shows
// (write.go), so the three cannot drift apart. [Derive] fills it in from what a chat template renders, and keeps it
// only if the parser reads the template's own calls back. builtin.go has the formats that an operator can name.
// Engines get the grammar as GBNF in which a rule may be a JSON Schema.
//
// The parser is a coroutine, so its code is sequential and never sees where the stream was split into chunks.
//
// # Malformed JSON
//
// The grammar allows common mistakes, such as a raw line break in a string, and the parser repairs them. Refusing the
// token would make the model write something that it did not mean. So plugins/internal/grammar/schema must allow no
// mistake that input.literal would read in another way. TestRandomCallsAreValid, in plugins/internal/grammar,
// checks that the two agree.
//
// This package is not public API; only sdk is.
package parse
