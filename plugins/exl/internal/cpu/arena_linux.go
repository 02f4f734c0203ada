package cpu

import "golang.org/x/sys/unix"

// preferHugePages is advice, which a kernel without them refuses.
func preferHugePages(region []byte) { _ = unix.Madvise(region, unix.MADV_HUGEPAGE) }
