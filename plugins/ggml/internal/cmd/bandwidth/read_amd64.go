package main

// read loads consecutive streams of that length, a cache line from each in turn, and prefetches so many bytes ahead. It needs AVX.
//
//go:noescape
func read(first *byte, streams, length, ahead int)
