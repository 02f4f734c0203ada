//go:build !linux

package native

func hasWriter(string) bool { return false }
