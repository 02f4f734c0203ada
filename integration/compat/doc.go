// Package compat holds the tests that refuse a breaking change to the engine protocol or to the Go API of sdk,
// unless CHANGELOG.md records it. `make lint` runs them. See docs/internals/compatibility.md.
package compat
