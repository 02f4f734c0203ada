// Package integration tests the built binaries on real models, through real clients. `make test` runs it, and names
// the test model's folder in TACHO_TEST_MODEL. docs/internals/testing.md shows how to run one test.
//
// The files harness_*_test.go hold what all tests use. Start at harness_server_test.go, which starts servers,
// harness_client_test.go, which calls them, and harness_models_test.go, which has the ways to serve the test model.
// Where a test must choose what the model does, it uses one of three stand-ins:
//
//   - The scripted engine echoes its prompt, and waits, fails or crashes on demand.
//   - The canned engine gives fixed replies, such as tool calls, with no sampler or grammar.
//   - The parrot is a constructed model on the real ggml engine. It tries to write a chosen text through the real
//     sampler and grammar.
//
// Every other file is named after what it tests. Those with _full in their names run only in `make test-full`.
package integration
