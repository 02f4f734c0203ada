//go:build !linux

package engine

func spareCPUSeconds() (float64, bool) { return 0, false }
