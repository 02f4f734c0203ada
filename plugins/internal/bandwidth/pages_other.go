//go:build !linux

package bandwidth

func preferHugePages([]byte) {}
