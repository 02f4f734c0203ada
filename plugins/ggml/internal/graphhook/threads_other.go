//go:build !linux || !amd64

package graphhook

func keepThreads() {}
