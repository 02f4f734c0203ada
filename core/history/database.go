package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/tacho/tacho/core/config"
)

// maxMoves bounds the retries after errMoved, since a dangling symbolic link looks like a move every time.
const maxMoves = 10

// database is the SQLite file. It is opened when first needed, and reopened after it has been replaced or found
// damaged.
type database struct {
	path   string
	config atomic.Pointer[config.Config]

	// mu is held for reading while the connections are in use, so that nothing is written to a file after it is closed.
	mu   sync.RWMutex
	open *connections
}

// read runs use in a transaction, with the caller's view.
func (d *database) read(ctx context.Context, caller Caller, use func(*sql.Tx, view) error) error {
	return d.with(func(c *connections) error { return transact(ctx, c.readers, d.viewing(caller, use)) })
}

// search is read for a query that may take seconds. It has connections of its own, so that continuing a Response never waits for one.
func (d *database) search(ctx context.Context, caller Caller, use func(*sql.Tx, view) error) error {
	return d.with(func(c *connections) error { return transact(ctx, c.searchers, d.viewing(caller, use)) })
}

func (d *database) viewing(caller Caller, use func(*sql.Tx, view) error) func(*sql.Tx) error {
	return func(tx *sql.Tx) error {
		o, err := d.owners(tx)
		if err != nil {
			return err
		}
		v, err := o.view(tx, caller)
		if err != nil {
			return err
		}
		return use(tx, v)
	}
}

// write runs use in a write transaction. It first registers the config, since either that or the file may have changed.
func (d *database) write(ctx context.Context, use func(*sql.Tx, *owners) error) error {
	return d.with(func(c *connections) error {
		return transact(ctx, c.writer, func(tx *sql.Tx) error {
			o, err := d.owners(tx)
			if err != nil {
				return err
			}
			if err := o.register(tx); err != nil {
				return err
			}
			return use(tx, o)
		})
	})
}

// checkpoint empties the write-ahead log into the file. If it cannot, the log keeps everything for the next one.
func (d *database) checkpoint() { _ = d.with((*connections).checkpoint) }

func (d *database) with(use func(*connections) error) error {
	try := func() error {
		c, err := d.acquire()
		if err != nil {
			return err
		}
		defer d.mu.RUnlock()
		return use(c)
	}
	// Only opening a connection fails with errMoved, so nothing is done twice.
	err := try()
	for moves := 1; errors.Is(err, errMoved) && moves < maxMoves; moves++ {
		err = try()
	}
	if !hasCode(err, codes.SQLITE_CORRUPT) && !hasCode(err, codes.SQLITE_NOTADB) {
		return err
	}
	d.close()
	return fmt.Errorf("history.db is damaged; move it away, and a new one is begun: %w", err)
}

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code()&0xff == code
}

// acquire returns connections to the file that is at the path. Unless it fails, mu is then held for reading.
func (d *database) acquire() (*connections, error) {
	for reopened := false; ; reopened = true {
		d.mu.RLock()
		c := d.open
		if c != nil && (reopened || !c.stale()) {
			return c, nil
		}
		d.mu.RUnlock()
		if err := d.reopen(c); err != nil {
			return nil, err
		}
	}
}

func (d *database) reopen(stale *connections) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open == stale {
		stale.close()
		d.open, err = connect(d.path)
	}
	return err
}

func (d *database) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open.close()
	d.open = nil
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
