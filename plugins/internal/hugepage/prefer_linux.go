package hugepage

import "golang.org/x/sys/unix"

// Prefer advises the kernel to back the mapping with huge pages. It has no effect on a kernel without them.
func Prefer(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) }
