package bandwidth

import "golang.org/x/sys/cpu"

// read loads consecutive streams of that length, a cache line from each in turn.
func read(first *byte, streams, length int) {
	// The streams share this much prefetching.
	const aheadBytes = 8 << 10
	if cpu.X86.HasAVX {
		readAVX(first, streams, length, aheadBytes/streams)
	} else {
		readPlain(first, streams, length)
	}
}

//go:noescape
func readAVX(first *byte, streams, length, ahead int)
