package prefix

import "golang.org/x/sys/unix"

// preferHugePages saves most of the page faults, which would take longer than the copy.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
