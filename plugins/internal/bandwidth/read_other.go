//go:build !amd64

package bandwidth

func read(first *byte, streams, length int) { readPlain(first, streams, length) }
