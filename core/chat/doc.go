// Package chat turns a conversation into a prompt through the model's own Jinja template. Start at [Template.Turn].
//
// Templates declare nothing about themselves, so [Compile] renders probes to find which roles and forms of message one
// accepts (roles.go, caps.go, alternation.go, effort.go), and has package parse derive its formats of tool calls and
// reasoning. Each chat is then rearranged to suit. The rearrangements leave earlier messages as they were when the
// chat grows, so the prefix stays cached. Rendering is limited by package bounded.
//
// A client's text stays text. A prompt is a list of parts, and only a template, or the client of a raw-prompt route,
// can make one a control token. [ControlTokens] masks the spellings of control tokens in the client's strings before
// rendering, and cuts the result at those that remain. It also adds BOS, which no engine does.
//
// testdata has a small template for each kind of tool-call and reasoning format.
//
// This package is not public API; only sdk is.
package chat
