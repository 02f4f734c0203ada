// Package integration tests the built binaries, on a real model, through real clients. `make test` builds
// them and names the model's folder in TACHO_TEST_MODEL.
package integration
