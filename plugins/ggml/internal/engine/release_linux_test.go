package engine

import (
	"bytes"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
)

// residentBytes counts the whole pages of the numbers that are in RAM.
func residentBytes(t *testing.T, numbers []float32) (n int) {
	memory := wholePages(numbers)
	pages := make([]byte, len(memory)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(unsafe.Pointer(&pages[0])))
	if errno == unix.ENOMEM {
		return 0 // malloc has unmapped them.
	}
	require.Zero(t, errno)
	for _, page := range pages {
		n += int(page&1) * os.Getpagesize()
	}
	return n
}

func loadForRelease(t *testing.T, from source) *model {
	llama.LogSet(logCallback())
	m, err := loadModel(from, addOns{}, placement{}, native.Sizes{Context: 256, Parallel: 1, KVTokens: 256}, options{Threads: 1})
	require.NoError(t, err)
	t.Cleanup(m.free)
	return m
}

func TestLogitsOfIdleSequencesTakeNoMemory(t *testing.T) {
	m := loadForRelease(t, sourceOf(t, testmodel.Real(t, "Q8_0")))
	logits, err := llama.GetLogits(m.context, m.limits.Sequences, m.vocabSize)
	require.NoError(t, err)
	// The row of the warm-up may have brought a huge page with it.
	require.Less(t, residentBytes(t, logits), 4*len(logits)/2)
}

func TestALoadGivesGarbageBack(t *testing.T) {
	// malloc keeps blocks of this size in its heap, and one that is in use keeps it from shrinking.
	const blocks, size, garbage = 1024, 64 << 10, 64 << 20
	var malloc func(uintptr) *float32
	var free func(*float32)
	purego.RegisterLibFunc(&malloc, purego.RTLD_DEFAULT, "malloc")
	purego.RegisterLibFunc(&free, purego.RTLD_DEFAULT, "free")
	from := sourceOf(t, testmodel.Llama(t))
	goHeap := func() int {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapSys - stats.HeapReleased)
	}
	debug.FreeOSMemory()
	before := goHeap()
	runtime.KeepAlive(bytes.Repeat([]byte{1}, garbage))
	var freed [][]float32
	for i := range blocks {
		block := unsafe.Slice(malloc(size), size/4)
		if clear(block); i%8 == 7 {
			t.Cleanup(func() { free(&block[0]) })
		} else {
			freed = append(freed, block)
		}
	}
	for _, block := range freed {
		free(&block[0])
	}

	loadForRelease(t, from)
	assert.Less(t, goHeap(), before+garbage/2, "Go's heap")
	kept := 0
	for _, block := range freed {
		kept += residentBytes(t, block)
	}
	assert.Less(t, kept, garbage/2, "malloc's heap")
}
