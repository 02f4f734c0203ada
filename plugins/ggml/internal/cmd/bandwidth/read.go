package main

import (
	"bytes"
	"sync"
	"time"
)

const (
	// bufferBytes is far more than a processor's caches hold.
	bufferBytes = 2 << 30
	lineBytes   = 64
	// The streams share aheadBytes of prefetching.
	aheadBytes = 8 << 10
	passes     = 20
)

// readBandwidth is the bytes a second of the fastest pass over the buffer. Some processors read fastest in one stream
// of addresses and some in many, so several numbers of streams are tried.
func readBandwidth(threads int) (best float64) {
	// Each thread writes its own part, so that it is in the memory nearest to it.
	parts := make([][]byte, threads)
	inParallel(threads, func(i int) { parts[i] = bytes.Repeat([]byte{1}, bufferBytes/threads) })
	for range passes {
		for _, streams := range []int{1, 2, 4, 8, 16} {
			// With an odd number of lines each, the streams do not compete for the caches' sets.
			length := ((len(parts[0])/streams/lineBytes - 1) | 1) * lineBytes
			start := time.Now()
			inParallel(threads, func(i int) { read(&parts[i][0], streams, length, aheadBytes/streams) })
			best = max(best, float64(threads*streams*length)/time.Since(start).Seconds())
		}
	}
	return best
}

func inParallel(threads int, work func(int)) {
	var group sync.WaitGroup
	for i := range threads {
		group.Go(func() { work(i) })
	}
	group.Wait()
}
