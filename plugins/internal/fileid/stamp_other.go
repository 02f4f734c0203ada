//go:build !linux

package fileid

func immutable(string) bool { return false }
