package bandwidth

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/hugepage"
)

const (
	lineBytes = 64
	// Threads claim chunks, so that a slow core does not hold up a pass. A chunk is a huge page.
	chunkBytes = 2 << 20
	// A pass counts only if its threads had their cores for this share of it.
	leastRunning = 0.7
)

var errBusy = errors.New("other programs keep the cores busy")

// MeasureRAM is the bytes a second of the fastest pass over a new buffer. Some processors read fastest in one stream of
// addresses and some in many, so each round has a pass with 1, 2, 4, 8 and 16 streams for each thread.
func MeasureRAM(bytes int64, threads, rounds int) (int64, error) {
	chunks := max(int(bytes/chunkBytes), 1)
	buffer, err := unix.Mmap(-1, 0, chunks*chunkBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	defer unix.Munmap(buffer) //nolint:errcheck // Unmapping a whole mapping cannot fail.
	hugepage.Prefer(buffer)
	if threads > runtime.GOMAXPROCS(0) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	}
	// Write to each page, because unwritten pages all map to one page of zeros, and a hypervisor may merge equal ones.
	eachChunk(chunks, threads, func(start int) {
		for i := start; i < start+chunkBytes; i += os.Getpagesize() {
			*(*int)(unsafe.Pointer(&buffer[i])) = i
		}
	})
	runtime.GC() // A collection that was under way would take a core.
	var best float64
	for range rounds {
		for streams := 1; streams <= 16; streams *= 2 {
			// With an odd number of lines each, the streams do not compete for the caches' sets.
			length := chunkBytes/streams - lineBytes
			took, running := eachChunk(chunks, threads, func(start int) { read(&buffer[start], streams, length) })
			if running >= leastRunning {
				best = max(best, float64(chunks*streams*length)/took.Seconds())
			}
		}
	}
	if best == 0 {
		return 0, errBusy
	}
	return int64(best), nil
}

// eachChunk returns how long the work took once all its threads had started, and the share of that time in which they ran.
func eachChunk(chunks, threads int, work func(start int)) (took time.Duration, running float64) {
	var (
		started, claimed, ran atomic.Int64
		began                 atomic.Pointer[time.Time]
		others                sync.WaitGroup
	)
	claim := func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if int(started.Add(1)) == threads {
			began.Store(new(time.Now()))
		}
		for began.Load() == nil { //nolint:revive // Waking many threads takes about as long as a pass.
		}
		before := threadTime()
		for i := int(claimed.Add(1)); i <= chunks; i = int(claimed.Add(1)) {
			work((i - 1) * chunkBytes)
		}
		ran.Add(threadTime() - before)
	}
	for range threads - 1 {
		others.Go(claim)
	}
	claim()
	others.Wait()
	took = time.Since(*began.Load())
	return took, float64(ran.Load()) / float64(threads) / float64(took)
}

// threadTime is the nanoseconds that this thread has run.
func threadTime() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // Without the clock, no pass counts.
	return t.Nano()
}

// readPlain loads a byte of each cache line, which brings the whole line from memory.
func readPlain(first *byte, streams, length int) {
	var sum byte
	buffer := unsafe.Slice(first, streams*length)
	for start := 0; start < length; start += lineBytes {
		for i := start; i < len(buffer); i += length {
			sum += buffer[i]
		}
	}
	runtime.KeepAlive(sum)
}
