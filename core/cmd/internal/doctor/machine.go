package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/core/internal/userfile"
)

// lowDiskBytes is about what the runtime and the smallest models take.
const lowDiskBytes = 1e9

func examineAddress(address string) finding {
	const another = "choose another address with listen, TACHO_LISTEN or --listen."
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, unix.EADDRINUSE) {
		return finding{Text: address + " is in use", Fix: "Unless that is Tacho itself, " + another}
	} else if err != nil {
		return fatal(err, "To serve, "+another)
	}
	defer listener.Close()
	return passed("%s is free", address)
}

// examineFolder checks that a folder is writable and has space. If it does not exist yet, its nearest existing parent
// is checked.
func examineFolder(path, setting string) finding {
	nearest := path
	_, err := os.Lstat(nearest)
	for errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
		_, err = os.Lstat(nearest)
	}
	var disk unix.Statfs_t
	if err = userfile.BrokenLink(nearest); err == nil {
		// With the dot, a file in the folder's place is refused too.
		err = unix.Access(nearest+"/.", unix.W_OK|unix.X_OK)
	}
	if err == nil {
		err = unix.Statfs(nearest, &disk)
	}
	if err != nil {
		return fatal(fmt.Errorf("cannot write in %s: %w", nearest, err), "Make it a folder that this user may write to, or name another in "+setting+".")
	}
	free := disk.Bavail * uint64(disk.Bsize)
	found := passed("%s has %s free", path, humanize.Bytes(free))
	if free < lowDiskBytes {
		found.Fix = "Make room, or name a folder on another disk in " + setting + "."
	}
	return found
}
