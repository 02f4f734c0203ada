package history

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// busyTimeout is the longest wait for another server or program that is using the file.
const busyTimeout = 5 * time.Second

// connections holds the connections to one database file. They stay with that file if it is moved.
type connections struct {
	// target is path with symbolic links resolved. The write-ahead log is beside it.
	path, target               string
	writer, readers, searchers *sql.DB
	// checkpointer never reconnects, so it can still reach the file and its log once the path leads elsewhere.
	checkpointer  *sql.DB
	checkpointing sync.Mutex
	// file is as it was after the latest checkpoint.
	file atomic.Pointer[fs.FileInfo]
	// wal is nil until the checkpointer has opened it.
	wal fs.FileInfo
}

func connect(path string) (*connections, error) {
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, missing(err)
	}
	file, err := os.Stat(target)
	if err != nil {
		return nil, missing(err)
	}
	c := &connections{path: path, target: target}
	c.file.Store(&file)
	c.writer = c.pool(1, "&_txlock=immediate",
		"PRAGMA synchronous = normal; PRAGMA secure_delete = on; PRAGMA journal_size_limit = 16000000;")
	c.readers, c.searchers = c.pool(4, "", ""), c.pool(4, "", "")
	c.checkpointer = c.pool(1, "", "PRAGMA synchronous = normal;")

	var version int
	err = lockFolder(target, func() (err error) {
		if logIsOrphaned(target) {
			removeLog(target)
		}
		if version, err = readVersion(c.checkpointer.QueryRow); err != nil {
			return err
		}
		return c.openLog()
	})
	if err == nil && version < schemaVersion {
		err = migrate(c.writer)
	}
	if err == nil {
		return c, nil
	}
	if c.moved() {
		err = errMoved
	}
	c.close()
	return nil, err
}

// missing wraps the error for a file that has just disappeared in errMoved.
func missing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", errMoved, err)
	}
	return err
}

// openLog opens the write-ahead log. The caller holds the folder's lock, or the log could belong to a file that has
// replaced this one.
func (c *connections) openLog() error {
	// The read opens the log. From then on the checkpointer gives up soon, since writers wait while it does.
	_, err := c.checkpointer.Exec("PRAGMA journal_mode = wal; PRAGMA user_version; PRAGMA busy_timeout = 20")
	if err == nil {
		c.wal, err = os.Stat(c.target + walSuffix)
	}
	return err
}

// lookUp stats path, and reports whether it is still the known file.
func lookUp(path string, known fs.FileInfo) (_ fs.FileInfo, same bool) {
	found, err := os.Stat(path)
	return found, err == nil && os.SameFile(found, known)
}

// moved reports that the file or its log was moved, deleted or replaced.
func (c *connections) moved() bool {
	_, sameFile := lookUp(c.path, *c.file.Load())
	_, sameLog := lookUp(c.target+walSuffix, c.wal)
	return !sameFile || c.wal != nil && !sameLog
}

// stale reports whether the file was moved, deleted, replaced or overwritten. A change of its size or time counts only
// while the log is empty, since otherwise it may be a checkpoint.
func (c *connections) stale() bool {
	known := *c.file.Load()
	file, sameFile := lookUp(c.path, known)
	wal, sameLog := lookUp(c.target+walSuffix, c.wal)
	return !sameFile || !sameLog || wal.Size() == 0 && (file.Size() != known.Size() || !file.ModTime().Equal(known.ModTime()))
}

// checkpoint copies the log into the file and empties it. That also removes deleted text from the log. A long reader
// can prevent it.
func (c *connections) checkpoint() error {
	c.checkpointing.Lock()
	defer c.checkpointing.Unlock()
	if wal, same := lookUp(c.target+walSuffix, c.wal); same && wal.Size() == 0 {
		return nil
	}
	// PASSIVE does the slow part while others go on writing.
	for _, mode := range []string{"PASSIVE", "TRUNCATE"} {
		if _, err := c.checkpointer.Exec("PRAGMA wal_checkpoint(" + mode + ")"); err != nil {
			return err
		}
		if file, same := lookUp(c.path, *c.file.Load()); same {
			c.file.Store(&file)
		}
	}
	return nil
}

// close closes the connections. If the file was moved, it first copies the log into that file, and then removes the log
// so that the next file does not inherit it. SQLite does neither.
func (c *connections) close() {
	if c == nil {
		return
	}
	defer c.closePools()
	if c.wal == nil {
		return
	}
	// Even a file that is in its place may be moved before it is next opened.
	c.drain()
	// Under the lock, one server is the last to close, and it either removes the log or sees the move.
	_ = lockFolder(c.target, func() error {
		c.closePools()
		if _, sameLog := lookUp(c.target+walSuffix, c.wal); sameLog && c.moved() {
			removeLog(c.target)
		}
		return nil
	})
}

// drain makes a last checkpoint, and retries while another server or a reader blocks it. SQLite reports that in a row,
// and not as an error.
func (c *connections) drain() {
	for deadline := time.Now().Add(busyTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var busy, frames, copied int
		err := c.checkpointer.QueryRow("PRAGMA wal_checkpoint(PASSIVE)").Scan(&busy, &frames, &copied)
		if err != nil || busy == 0 && copied == frames {
			return
		}
	}
}

func (c *connections) closePools() {
	for _, pool := range []*sql.DB{c.readers, c.searchers, c.checkpointer, c.writer} {
		_ = pool.Close()
		// A cancelled transaction ends in the background.
		for pool.Stats().OpenConnections > 0 {
			time.Sleep(time.Millisecond)
		}
	}
}
