package matmul

import "unsafe"

const cacheLine = 64

func wholeLines(bytes int) int { return divideUp(bytes, cacheLine) * cacheLine }

// Scratch is one thread's working memory.
type Scratch struct{ memory []byte }

// Bytes returns memory that begins at a cache line. It holds anything, and is good until the next call.
func (s *Scratch) Bytes(n int) []byte {
	if len(s.memory) < n {
		// Room to spare keeps a slowly growing need from allocating each time.
		memory := make([]byte, n+n/4+cacheLine)
		s.memory = memory[-uintptr(unsafe.Pointer(&memory[0]))%cacheLine:]
	}
	return s.memory[:n]
}

// view reads memory as elements of another type.
func view[To, From any](data []From) []To {
	size := uintptr(len(data)) * unsafe.Sizeof(*new(From))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(data))), size/unsafe.Sizeof(*new(To)))
}
