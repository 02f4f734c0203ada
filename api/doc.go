// Package api is the HTTP front end: the router, and the checks of keys, Host, Origin and CORS. It is not public API.
//
// Start at [Server.Handler], which lists every group of routes. A dialect is one vendor's API, such as OpenAI's or
// Ollama's. Each has a package under internal that translates its requests for core/infer, and the events back.
// internal/wire has what the dialects share.
//
// Routes hold no state, because a reload replaces the router and keeps everything behind it. A request ends under the
// keys and the catalog of models that it began with.
//
// The tests of all the dialects are in this package, and run in process against a fake engine. Each file under testdata
// holds requests and their exact replies, so it also shows what a dialect sends. TestCases says how to add one.
package api
