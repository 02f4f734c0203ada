package history

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// SQLite finds a database's write-ahead log, and the log's index, by these endings. It does not know when a log is
// that of another file which had the same name.
const (
	walSuffix = "-wal"
	shmSuffix = "-shm"
)

// connections are those to one file, wherever that is moved.
type connections struct {
	// target is the path without symbolic links. The log is beside that.
	path, target               string
	writer, readers, searchers *sql.DB
	// checkpointer never reconnects, so it can still reach the file and its log once the path leads elsewhere.
	checkpointer  *sql.DB
	checkpointing sync.Mutex
	// file is as it was after the latest checkpoint.
	file atomic.Pointer[fs.FileInfo]
	wal  fs.FileInfo
}

func connect(path string) (_ *connections, err error) {
	if err = createPrivate(path); err != nil {
		return nil, err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	pool := func(size int, options string) *sql.DB {
		name := url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw&" + options}
		db, _ := sql.Open("sqlite", name.String()) // It fails only for an unknown driver.
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		return db
	}
	c := &connections{
		path: path, target: target,
		writer: pool(1, "_busy_timeout=5000&_txlock=immediate"+
			"&_pragma=synchronous(normal)&_pragma=secure_delete(on)&_pragma=journal_size_limit(16000000)"),
		readers:      pool(4, "_busy_timeout=5000"),
		searchers:    pool(4, "_busy_timeout=5000"),
		checkpointer: pool(1, "_busy_timeout=5000&_pragma=synchronous(normal)"),
	}
	defer func() {
		if err != nil {
			c.closePools()
		}
	}()
	file, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c.file.Store(&file)
	if err = migrate(c.writer); err != nil {
		return nil, err
	}
	// The read opens the log. From then on the checkpointer gives up soon, since writers wait while it does.
	if _, err = c.checkpointer.Exec("PRAGMA user_version; PRAGMA busy_timeout = 20"); err != nil {
		return nil, err
	}
	if c.wal, err = os.Stat(target + walSuffix); err != nil {
		return nil, err
	}
	return c, nil
}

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
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	return change()
}

// removeLog takes only the names away. A server that has the log open can still empty it into its own file.
func removeLog(path string) {
	_ = os.Remove(path + shmSuffix)
	_ = os.Remove(path + walSuffix)
}

// lookUp returns what is at the path, if that is still the known file.
func lookUp(path string, known fs.FileInfo) (_ fs.FileInfo, same bool) {
	found, err := os.Stat(path)
	return found, err == nil && os.SameFile(found, known)
}

// stale reports that the file was moved, deleted, replaced or written over. Only with an empty log is a change to the file
// worth noticing: otherwise it is a checkpoint.
func (c *connections) stale() bool {
	known := *c.file.Load()
	file, sameFile := lookUp(c.path, known)
	wal, sameLog := lookUp(c.target+walSuffix, c.wal)
	return !sameFile || !sameLog || wal.Size() == 0 && (file.Size() != known.Size() || !file.ModTime().Equal(known.ModTime()))
}

// checkpoint makes the file whole without its log, which also holds pages as they were before a deletion. A long reader can prevent it.
func (c *connections) checkpoint() error {
	c.checkpointing.Lock()
	defer c.checkpointing.Unlock()
	if wal, same := lookUp(c.target+walSuffix, c.wal); same && wal.Size() == 0 {
		return nil
	}
	// The first does the slow part while others go on writing.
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

// close leaves a file that was moved with all that its log held, and the next file without that log. SQLite does neither.
func (c *connections) close() {
	if c == nil {
		return
	}
	defer c.closePools()
	_, sameFile := lookUp(c.path, *c.file.Load())
	if _, sameLog := lookUp(c.target+walSuffix, c.wal); sameFile && sameLog {
		return
	}
	_, _ = c.checkpointer.Exec("PRAGMA busy_timeout = 5000; PRAGMA wal_checkpoint(TRUNCATE)")
	_ = lockFolder(c.target, func() error {
		if _, sameLog := lookUp(c.target+walSuffix, c.wal); sameLog {
			removeLog(c.target)
		}
		return nil
	})
}

func (c *connections) closePools() {
	for _, pool := range []*sql.DB{c.readers, c.searchers, c.checkpointer, c.writer} {
		_ = pool.Close()
	}
}
