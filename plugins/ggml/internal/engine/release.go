package engine

import (
	"os"
	"runtime/debug"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"golang.org/x/sys/unix"
)

// releaseGarbage returns to the system the memory that reading headers and vocabularies left in Go's heap and in malloc's.
func releaseGarbage() {
	debug.FreeOSMemory()
	// Only glibc has this, and it keeps what is freed in the middle of a heap until it is asked.
	if trim, err := purego.Dlsym(purego.RTLD_DEFAULT, "malloc_trim"); err == nil {
		purego.SyscallN(trim, 0)
	}
}

// releaseLogits returns a new context's logits buffer to the system, which maps its pages again as they are written.
// libllama zeroes a row for each sequence, but most sequences are idle entries of the prefix cache.
func (m *model) releaseLogits() { m.releaseLogitsOf(m.context) }

func (m *model) releaseLogitsOf(context llama.Context) {
	size := min(libraryLog.outputInRAM.Load(), int64(4*m.limits.Sequences*m.vocabSize))
	if logits, _ := llama.GetLogits(context, 1, int(size/4)); logits != nil {
		_ = unix.Madvise(wholePages(logits), unix.MADV_DONTNEED)
	}
}

// wholePages returns the memory pages that lie entirely within numbers.
func wholePages(numbers []float32) []byte {
	start, page := unsafe.Pointer(&numbers[0]), os.Getpagesize()
	bytes := unsafe.Slice((*byte)(start), 4*len(numbers))
	bytes = bytes[min(int(-uintptr(start)%uintptr(page)), len(bytes)):]
	return bytes[:len(bytes)/page*page]
}
