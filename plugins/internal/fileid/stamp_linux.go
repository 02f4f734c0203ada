package fileid

import "golang.org/x/sys/unix"

// immutable is true of every file in an erofs image, even under an overlay.
func immutable(path string) bool {
	var s unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, 0, &s) == nil && s.Attributes&unix.STATX_ATTR_IMMUTABLE != 0
}
