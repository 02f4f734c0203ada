package history

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// SQLite finds a database's write-ahead log, and the log's index, by these endings. It does not know when a log is
// that of another file which had the same name.
const (
	walSuffix = "-wal"
	shmSuffix = "-shm"
)

// createPrivate makes the file if there is none. SQLite gives its log the same mode.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return lockFolder(path, func() error {
		// A file that exists must not be opened here: closing it would drop the locks that SQLite holds on it.
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		removeLog(path)
		return os.WriteFile(path, nil, 0o600)
	})
}

// lockFolder keeps one server from removing a log that another has just begun.
func lockFolder(path string, change func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), busyTimeout)
	defer cancel()
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	return change()
}

// removeLog only unlinks the log. A server that has it open can still checkpoint it into its own file.
func removeLog(path string) {
	_ = os.Remove(path + shmSuffix)
	_ = os.Remove(path + walSuffix)
}

// logIsOrphaned reports whether some process has the log open but none has the file open, which means that the file has
// just replaced the one that the log belongs to. This process must have neither open, because checking drops its locks
// on them.
func logIsOrphaned(path string) bool {
	// SQLite locks a file before its log's index, and unlocks it after. Looking twice rules out a program that came or went.
	for range 2 {
		index, indexErr := locked(path + shmSuffix)
		file, fileErr := locked(path)
		if indexErr != nil || fileErr != nil || !index || file {
			return false
		}
	}
	return true
}

func locked(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
	return lock.Type != unix.F_UNLCK, err
}
