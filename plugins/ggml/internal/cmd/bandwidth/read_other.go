//go:build !amd64

package main

import (
	"runtime"
	"unsafe"
)

// read loads a byte from each cache line of consecutive streams, which brings the whole line from memory.
func read(first *byte, streams, length, _ int) {
	var sum byte
	buffer := unsafe.Slice(first, streams*length)
	for start := 0; start < length; start += lineBytes {
		for i := start; i < len(buffer); i += length {
			sum += buffer[i]
		}
	}
	runtime.KeepAlive(sum)
}
