//go:build !linux

package child

// Only Linux can follow a process that leaves its group.

func adoptOrphans() {}

func killOrphans() {}
