package history

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// schemaVersion is the user_version that schema sets. A release that raises it must migrate every earlier one.
const schemaVersion = 1

//go:embed schema.sql
var schema string

// database is the file. It is opened when first needed, and again once it has been replaced or found damaged.
type database struct {
	path string

	mu   sync.Mutex
	open *connections
}

type connections struct {
	// wiper gives up sooner than the others, since writers wait while it does.
	writer, readers, searchers, wiper *sql.DB
	file                              fs.FileInfo
}

func (d *database) read(ctx context.Context, use func(*sql.Tx) error) error {
	return d.with(func(c *connections) error { return transact(ctx, c.readers, use) })
}

// search is read for a query that may take seconds. It has connections of its own, so that continuing a Response never waits for one.
func (d *database) search(ctx context.Context, use func(*sql.Tx) error) error {
	return d.with(func(c *connections) error { return transact(ctx, c.searchers, use) })
}

func (d *database) write(ctx context.Context, use func(*sql.Tx) error) error {
	return d.with(func(c *connections) error { return transact(ctx, c.writer, use) })
}

// wipe empties the write-ahead log, which holds pages as they were before a deletion. A long reader can prevent it.
func (d *database) wipe() (done bool) {
	var busy bool
	return d.with(func(c *connections) error {
		return c.wiper.QueryRow("PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, new(int), new(int))
	}) == nil && !busy
}

func (d *database) with(use func(*connections) error) error {
	c, err := d.connections()
	if err == nil {
		err = use(c)
	}
	if !is(err, codes.SQLITE_CORRUPT) && !is(err, codes.SQLITE_NOTADB) {
		return err
	}
	d.close()
	return fmt.Errorf("history.db is damaged; move it away, and a new one is begun: %w", err)
}

func is(err error, code int) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code()&0xff == code
}

func (d *database) connections() (_ *connections, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open != nil {
		if file, err := os.Stat(d.path); err == nil && os.SameFile(file, d.open.file) {
			return d.open, nil
		}
		d.open.close()
	}
	d.open, err = connect(d.path)
	return d.open, err
}

func (d *database) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open != nil {
		d.open.close()
		d.open = nil
	}
}

func (c *connections) close() {
	for _, pool := range []*sql.DB{c.readers, c.searchers, c.wiper, c.writer} {
		_ = pool.Close()
	}
}

func connect(path string) (*connections, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	file, err := createPrivate(path)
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
		file: file,
		writer: pool(1, "_busy_timeout=5000&_txlock=immediate"+
			"&_pragma=synchronous(normal)&_pragma=secure_delete(on)&_pragma=journal_size_limit(16000000)"),
		readers:   pool(4, "_busy_timeout=5000"),
		searchers: pool(4, "_busy_timeout=5000"),
		wiper:     pool(1, "_busy_timeout=100"),
	}
	if err := prepare(c.writer); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// createPrivate makes the file if there is none. SQLite gives its log the same mode.
func createPrivate(path string) (fs.FileInfo, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// A file that exists must not be opened here: closing it would drop the locks that SQLite holds on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(path)
}

// prepare makes the tables in a new file. It writes nothing to a file of a later release.
func prepare(db *sql.DB) error {
	version, err := readVersion(db.QueryRow)
	if err != nil {
		return err
	}
	if _, err := db.Exec("PRAGMA journal_mode = wal"); err != nil || version == schemaVersion {
		return err
	}
	return transact(context.Background(), db, func(tx *sql.Tx) error {
		// Another server may have come first.
		version, err := readVersion(tx.QueryRow)
		if err == nil && version == 0 {
			_, err = tx.Exec(schema)
		}
		return err
	})
}

func readVersion(query func(string, ...any) *sql.Row) (version int, err error) {
	if err = query("PRAGMA user_version").Scan(&version); version > schemaVersion {
		err = fmt.Errorf("history.db has schema version %d, of a newer Tacho, and this one knows only %d: "+
			"upgrade, or use another data_dir", version, schemaVersion)
	}
	return version, err
}

func transact(ctx context.Context, db *sql.DB, use func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// A newer server that shares the file may migrate it at any time.
	if _, err := readVersion(tx.QueryRow); err != nil {
		return err
	}
	if err := use(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// each runs a query, and visits its rows.
func each(ctx context.Context, tx *sql.Tx, query string, args []any, visit func(*sql.Rows) error) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
