// Package compat holds the tests that refuse a breaking change to the engine protocol or to the Go API of sdk.
// `make lint` runs them. See docs/compatibility.md.
package compat
