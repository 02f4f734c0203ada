package bandwidth

import "golang.org/x/sys/unix"

// preferHugePages makes a buffer several times quicker to fill. It is advice, which a kernel without them refuses.
func preferHugePages(buffer []byte) { _ = unix.Madvise(buffer, unix.MADV_HUGEPAGE) }
