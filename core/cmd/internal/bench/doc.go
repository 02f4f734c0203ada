// Package bench is "tacho bench". It sends workloads to OpenAI-compatible servers, one server at a time, and compares
// them by the client's clock. Start at [runner.compare]. docs/reference/bench.md describes the method.
package bench
