package hugepage

import "golang.org/x/sys/unix"

// Prefer is advice, which a kernel without huge pages refuses.
func Prefer(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) }
