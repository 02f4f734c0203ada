package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	codes "modernc.org/sqlite/lib"
)

// saveTimeout is the longest that the end of a reply waits for the database.
const saveTimeout = 3 * time.Second

// padding is a page of zeros before a Response's text, which puts all of that on overflow pages. Those are zeroed when the row
// is deleted. A b-tree's pages are not safe: when SQLite rebalances them, it can leave a copy of a row in their unused space.
const padding = 4096

var errNoRoom = errors.New("it is larger than its key's share of responses.max_size")

// Turn is what one Response added to its conversation. Input and Output are the JSON of those keys; Input may be empty.
type Turn struct {
	ID, Previous  string
	Input, Output []byte
}

// BrokenChainError reports that a Response continues an earlier one which no longer exists.
type BrokenChainError struct{ Missing string }

func (e *BrokenChainError) Error() string { return "the earlier response " + e.Missing + " is gone" }

// StoresResponses reports whether the config lets Responses be saved and read.
func (s *Store) StoresResponses() bool { return s.database.config.Load().Responses.Store }

// SaveResponse stores a key's turn with its envelope, which is the rest of the response object. It reports whether it
// did. A Response that would be evicted at once is not stored, and evicts nothing.
func (s *Store) SaveResponse(key string, turn Turn, envelope []byte) bool {
	if !s.StoresResponses() {
		return false
	}
	size := padding + len(turn.Input) + len(turn.Output) + len(envelope)
	err := s.writeResponses(key, func(tx *sql.Tx, o *owners) error {
		if !o.hasRoom(key, int64(size)) {
			return errNoRoom
		}
		id, err := o.idFor(tx, key)
		if err != nil {
			return err
		}
		_, err = tx.Exec("INSERT INTO responses (id, created, key, owner, previous, size, padding, output, input, envelope) "+
			"VALUES (?, ?, ?, ?, ?, ?, zeroblob(?), ?, ?, ?)",
			turn.ID, time.Now().UnixMicro(), key, id, turn.Previous, size, padding, string(turn.Output), string(turn.Input), string(envelope))
		if err != nil {
			return err
		}
		_, err = evictResponses(tx, o)
		return err
	})
	if err != nil {
		s.failureLog.dropped("response", err)
	}
	return err == nil
}

// DeleteResponse removes a Response that the caller may see.
func (s *Store) DeleteResponse(caller Caller, id string) error {
	err := s.writeResponses(caller.Key, func(tx *sql.Tx, o *owners) error {
		v, err := o.view(tx, caller)
		if err != nil {
			return err
		}
		condition, args := v.responses()
		return orNotFound(tx.QueryRow("DELETE FROM responses WHERE "+condition+" AND id = ? RETURNING 1", append(args, id)...).Scan(new(int)))
	})
	if err == nil {
		s.database.checkpoint()
	}
	return err
}

// writeResponses makes a change for a client that is waiting.
func (s *Store) writeResponses(key string, change func(*sql.Tx, *owners) error) error {
	s.mu.Lock()
	failure := s.failure
	if s.writing[key] == nil {
		s.writing[key] = make(chan struct{}, 1)
	}
	writing := s.writing[key]
	s.mu.Unlock()
	// If the writer has just timed out on a lock, fail at once instead of delaying every reply.
	if hasCode(failure, codes.SQLITE_BUSY) {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	var err error
	select {
	case writing <- struct{}{}:
		defer func() { <-writing }()
		err = s.database.write(ctx, change)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, errNoRoom) {
		return err
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("the database was locked or busy for %v", saveTimeout)
	}
	s.failureLog.failed(err)
	return err
}

// Response returns the output and the envelope of a Response that the caller may see.
func (s *Store) Response(ctx context.Context, caller Caller, id string) (output, envelope []byte, err error) {
	err = s.readResponse(ctx, caller, id, "output, envelope", &output, &envelope)
	return output, envelope, err
}

// Output is [Store.Response] without the envelope, which may be far larger.
func (s *Store) Output(ctx context.Context, caller Caller, id string) (output []byte, err error) {
	err = s.readResponse(ctx, caller, id, "output", &output)
	return output, err
}

func (s *Store) readResponse(ctx context.Context, caller Caller, id, columns string, into ...any) error {
	return s.database.read(ctx, caller, func(tx *sql.Tx, v view) error {
		condition, args := v.responses()
		return orNotFound(tx.QueryRow("SELECT "+columns+" FROM responses WHERE "+condition+" AND id = ?", append(args, id)...).Scan(into...))
	})
}

// orNotFound turns a query without a row into [ErrNotFound].
func orNotFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// Chain visits the turn of a Response and then each earlier one, while visit returns true.
func (s *Store) Chain(ctx context.Context, caller Caller, id string, visit func(Turn) bool) error {
	return s.database.read(ctx, caller, func(tx *sql.Tx, v view) error {
		condition, args := v.responses()
		query, err := tx.Prepare("SELECT previous, input, output FROM responses WHERE " + condition + " AND id = ?")
		if err != nil {
			return err
		}
		defer query.Close()
		for next := id; next != ""; {
			turn := Turn{ID: next}
			err := orNotFound(query.QueryRow(append(args, next)...).Scan(&turn.Previous, &turn.Input, &turn.Output))
			switch {
			case errors.Is(err, ErrNotFound) && next != id:
				return &BrokenChainError{next}
			case err != nil || !visit(turn):
				return err
			}
			next = turn.Previous
		}
		return nil
	})
}
