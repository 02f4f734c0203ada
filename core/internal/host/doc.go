// Package host finds engines' programs, runs them as child processes, and checks what they answer.
//
// Start reading at [Launcher.Start]. [Launcher.Choose] picks a model's engine, and [guard], [reply] and [watch] do the
// checking.
//
// No engine is trusted. The guard bounds each engine's time, output and figures before the rest of the server sees them.
// It also puts a fair queue in front of any engine that does not have the FairShare ability.
//
// Engines choose among themselves, so that the server needs to parse no model format. For a model that names no engine,
// ggml inspects it first. exl is tried only if ggml answers with an Unsupported error whose Param is "engine". Any other
// error is final. An engine gives only the cause of a refusal, and this package adds advice once another engine has
// accepted what it advises.
//
// An engine dies with the server, because it watches a pipe whose other end only the server holds. It has its own
// process group, so that Ctrl-C reaches only the server, which first drains its requests. Package launch sets both up.
package host
