package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	codes "modernc.org/sqlite/lib"

	"github.com/tacho/tacho/core/config"
)

// saveTimeout is the longest that the end of a reply waits for the database.
const saveTimeout = 3 * time.Second

// padding is a page of zeros before a Response's text, which puts all of that on overflow pages. Those are zeroed when the row
// is deleted. A b-tree's pages are not safe: when SQLite rebalances them, it can leave a copy of a row in their unused space.
const padding = 4096

// Turn is what one Response added to its conversation. Input and Output are the JSON of those keys; Input may be empty.
type Turn struct {
	ID, Previous  string
	Input, Output []byte
}

// BrokenChainError is a Response that continued one which is gone.
type BrokenChainError struct{ Missing string }

func (e *BrokenChainError) Error() string { return "the earlier response " + e.Missing + " is gone" }

// StoresResponses reports whether the config lets Responses be saved and read.
func (s *Store) StoresResponses() bool { return s.config.Load().Responses.Store }

// SaveResponse stores a key's turn with its envelope, the rest of the response object, and reports whether it could.
func (s *Store) SaveResponse(key string, turn Turn, envelope []byte) bool {
	limits, size := s.config.Load().Responses, padding+len(turn.Input)+len(turn.Output)+len(envelope)
	if !limits.Store {
		return false
	}
	err := fmt.Errorf("its %d bytes are more than responses.max_size", size)
	if config.Bytes(size) <= limits.MaxSize {
		err = s.writeResponses(func(tx *sql.Tx) error {
			_, err := tx.Exec("INSERT INTO responses (id, created, key, previous, size, padding, output, input, envelope) "+
				"VALUES (?, ?, ?, ?, ?, zeroblob(?), ?, ?, ?)",
				turn.ID, time.Now().UnixMicro(), key, turn.Previous, size, padding, string(turn.Output), string(turn.Input), string(envelope))
			return err
		})
	}
	if err != nil {
		s.trouble.dropped("response", err)
	}
	return err == nil
}

// DeleteResponse removes a Response, which must be the owner's unless that is empty.
func (s *Store) DeleteResponse(owner, id string) error {
	var deleted int64
	err := s.writeResponses(func(tx *sql.Tx) error {
		result, err := tx.Exec("DELETE FROM responses"+visibleResponse, id, owner, s.responseCutoff())
		if err == nil {
			deleted, err = result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return err
	} else if deleted == 0 {
		return ErrNotFound
	}
	s.unwiped.Store(true)
	s.wipe()
	return nil
}

// writeResponses makes a change for a client that is waiting, and keeps the limits.
func (s *Store) writeResponses(change func(*sql.Tx) error) error {
	s.mu.Lock()
	failure := s.failure
	s.mu.Unlock()
	// Replies need not each wait out a lock that has already been held for long.
	if is(failure, codes.SQLITE_BUSY) {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	var pruned int
	err := s.database.write(ctx, func(tx *sql.Tx) (err error) {
		if err = change(tx); err == nil {
			pruned, err = pruneResponses(tx, s.config.Load().Responses)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the database was locked or busy for %v", saveTimeout)
	}
	if err != nil {
		s.trouble.failed(err)
	} else if pruned > 0 {
		s.unwiped.Store(true)
	}
	return err
}

// pruneResponses removes the oldest while they are past the limits.
func pruneResponses(tx *sql.Tx, limits config.Responses) (removed int, err error) {
	var over bool
	for ; removed < batchSize; removed++ {
		err = tx.QueryRow("SELECT total > ? OR EXISTS (SELECT 1 FROM responses WHERE created < ?) FROM responses_size",
			int64(limits.MaxSize), cutoff(limits.Retention)).Scan(&over)
		if err != nil || !over {
			break
		}
		if _, err = tx.Exec("DELETE FROM responses WHERE rowid = (SELECT rowid FROM responses ORDER BY created LIMIT 1)"); err != nil {
			break
		}
	}
	return removed, err
}

// wipe rids the log of deleted text. If it cannot, the next step tries again.
func (s *Store) wipe() {
	s.wiping.Lock()
	defer s.wiping.Unlock()
	if s.unwiped.Swap(false) && !s.database.wipe() {
		s.unwiped.Store(true)
	}
}

const visibleResponse = " WHERE id = ?1 AND ?2 IN ('', key) AND created >= ?3"

func (s *Store) responseCutoff() int64 { return cutoff(s.config.Load().Responses.Retention) }

// Response returns the output and the envelope of a Response, which must be the owner's unless that is empty.
func (s *Store) Response(ctx context.Context, owner, id string) (output, envelope []byte, err error) {
	err = s.readResponse(ctx, owner, id, "output, envelope", &output, &envelope)
	return output, envelope, err
}

// Output is [Store.Response] without the envelope, which may be far larger.
func (s *Store) Output(ctx context.Context, owner, id string) (output []byte, err error) {
	err = s.readResponse(ctx, owner, id, "output", &output)
	return output, err
}

func (s *Store) readResponse(ctx context.Context, owner, id, columns string, into ...any) error {
	err := s.database.read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRow("SELECT "+columns+" FROM responses"+visibleResponse, id, owner, s.responseCutoff()).Scan(into...)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// Chain visits the turn of a Response and then each earlier one, while visit returns true.
func (s *Store) Chain(ctx context.Context, owner, id string, visit func(Turn) bool) error {
	return s.database.read(ctx, func(tx *sql.Tx) error {
		query, err := tx.Prepare("SELECT previous, input, output FROM responses" + visibleResponse)
		if err != nil {
			return err
		}
		defer query.Close()
		for next := id; next != ""; {
			turn := Turn{ID: next}
			err := query.QueryRow(next, owner, s.responseCutoff()).Scan(&turn.Previous, &turn.Input, &turn.Output)
			switch missing := errors.Is(err, sql.ErrNoRows); {
			case missing && next == id:
				return ErrNotFound
			case missing:
				return &BrokenChainError{next}
			case err != nil || !visit(turn):
				return err
			}
			next = turn.Previous
		}
		return nil
	})
}
