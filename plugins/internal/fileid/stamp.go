package fileid

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// stamp is what the file system says of one version of a file. It leaves out the device, whose number is new
// in each container.
type stamp struct {
	inode              uint64
	size, mtime, ctime int64
	// image says that the file system has no change time, and reports the modification time in its place.
	image bool
}

func stampOf(path string) (stamp, error) {
	var s unix.Stat_t
	if err := unix.Stat(path, &s); err != nil {
		return stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if s.Mode&unix.S_IFMT != unix.S_IFREG { // opening a pipe would block
		return stamp{}, &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")}
	}
	return stamp{s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano(), s.Ctim == s.Mtim && immutable(path)}, nil
}

// reliable reports whether other content must have another stamp. A round change time was either chosen by whoever
// built an image, or comes from a file system whose clock is too coarse to tell two writes apart.
func (s stamp) reliable() bool { return !s.image && s.ctime%1e6 != 0 }
