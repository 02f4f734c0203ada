// Package sdk is the contract between Tacho and its engines. With backendtest, it is the module's only public Go API.
//
// An engine is a program whose main calls [Serve] with a [Plugin]. Tacho starts one process for each model, asks it to
// open a [Backend], and sends that backend requests. [Generation] counts the tokens, times the phases and matches the
// stop strings, so that an engine supplies only tokens.
//
// "tacho plugin new NAME" writes an engine to start from, and package [github.com/tacho/tacho/sdk/backendtest]
// checks one. The protocol is proto/tacho/v1/engine.proto, for engines in other languages.
//
// Leave a figure that the engine does not know unset, and never report it as 0. Such figures have the type [Opt]. The
// exception is the count of prompt tokens, which is never 0, so the zero [Usage] means that the engine cannot count.
//
// When a request is cancelled, return what it has cost so far. Tacho still waits for that result.
//
// An engine's process exits when Tacho does: [Serve] watches a pipe whose other end only Tacho holds. The engine has
// its own process group, so Ctrl-C reaches only Tacho, which lets requests finish first.
//
// Types grow by fields and abilities by optional interfaces; no exported interface gains a method. Write struct
// literals with field names.
package sdk
