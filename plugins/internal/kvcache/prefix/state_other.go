//go:build !linux

package prefix

func preferHugePages([]byte) {}
