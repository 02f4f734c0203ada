// Package bench is the `tacho bench` command: it loads OpenAI-compatible servers in turn and compares
// them by the client's clock. docs/reference/bench.md describes the method.
package bench
