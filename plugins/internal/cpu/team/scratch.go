package team

import "unsafe"

// Scratch is working memory that successive jobs reuse.
type Scratch struct{ memory []byte }

// Scratch returns one member's scratch.
func (t *Team) Scratch(member int) *Scratch { return &t.members[member].scratch }

// Shared returns the scratch for data that all members read.
func (t *Team) Shared() *Scratch { return &t.shared }

// Take returns n elements that begin at a cache line. They are not zeroed, and are valid until the next call.
func Take[T byte | float32](s *Scratch, n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	if len(s.memory) < size {
		// Room to spare keeps a slowly growing need from allocating each time.
		memory := make([]byte, size+size/4+cacheLine)
		s.memory = memory[-uintptr(unsafe.Pointer(&memory[0]))%cacheLine:]
	}
	return View[T](s.memory[:size])
}

// View reads memory as elements of another type.
func View[To, From any](data []From) []To {
	size := uintptr(len(data)) * unsafe.Sizeof(*new(From))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(data))), size/unsafe.Sizeof(*new(To)))
}
