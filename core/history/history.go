// Package history keeps the records of requests, and stored Responses, in one SQLite file. It is not public API.
//
// Its tests are in integration, since SQLite takes minutes to compile for the race detector.
package history

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	codes "modernc.org/sqlite/lib"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/report"
)

const (
	// maxPending bounds the records that wait in memory while the database is slow or failing.
	maxPending = 20_000
	batchSize  = 1000
	// interval is the longest that a record waits for its batch.
	interval = 500 * time.Millisecond
	// breather comes between full batches, so that another server gets its turn at the file.
	breather = 5 * time.Millisecond
)

// ErrNotFound is an id that names nothing, or nothing that the owner may see.
var ErrNotFound = errors.New("not found")

var errBacklog = errors.New("too many records are waiting to be written")

// Store is the database under data_dir. One goroutine writes the records, and applies the limits.
type Store struct {
	database *database
	config   atomic.Pointer[config.Config]
	trouble  trouble
	// unwiped is set while the write-ahead log may hold the text of a deleted Response.
	unwiped atomic.Bool
	wiping  sync.Mutex

	hurry, closing, closed chan struct{}

	mu sync.Mutex
	// pending keeps a record until it is committed, so that a reader always finds it in one place or the other.
	pending []Request
	written int
	// failure is that of the latest step, and stepped is closed at the end of the next.
	failure error
	stepped chan struct{}
}

// Open returns at once. A database that cannot be used is logged, and tried again and again.
func Open(c *config.Config, metrics *report.Metrics, log hclog.Logger) *Store {
	path := filepath.Join(c.DataDir, "history.db")
	s := &Store{
		database: &database{path: path}, trouble: trouble{log: log.With("file", path), metrics: metrics, logged: map[string]time.Time{}},
		hurry: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}), stepped: make(chan struct{}),
	}
	s.Configure(c)
	// The last server may have been killed just after a deletion.
	s.unwiped.Store(true)
	go s.run()
	return s
}

// Configure applies the limits of a reloaded config.
func (s *Store) Configure(c *config.Config) { s.config.Store(c) }

// Keep takes a request's record, and never waits.
func (s *Store) Keep(r report.Record) {
	request := Request{r, r.Outcome()}
	// An error's message may repeat what the client sent.
	request.Err, request.Shown = nil, nil
	s.mu.Lock()
	waiting := len(s.pending)
	if waiting < maxPending {
		s.pending = append(s.pending, request)
	}
	s.mu.Unlock()
	switch waiting {
	case batchSize:
		s.wake()
	case maxPending:
		s.trouble.dropped("request", errBacklog)
	}
}

// Close writes what is pending.
func (s *Store) Close() {
	close(s.closing)
	<-s.closed
	s.database.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) > 0 {
		s.trouble.log.Error("the history lacks the last requests", "requests", len(s.pending), "error", s.failure)
	}
}

func (s *Store) wake() {
	select {
	case s.hurry <- struct{}{}:
	default:
	}
}

func (s *Store) run() {
	defer close(s.closed)
	for {
		pause := interval
		more, err := s.step()
		switch {
		case err != nil:
		case more:
			pause = breather
		default:
			s.wipe()
		}
		select {
		case <-s.hurry:
		case <-time.After(pause):
		case <-s.closing:
			// A lock has just been waited out in vain, but any other failure may have passed.
			for again := !is(err, codes.SQLITE_BUSY); again && s.waiting() > 0; again = err == nil {
				_, err = s.step()
			}
			return
		}
	}
}

func (s *Store) waiting() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending)
}

// step writes one batch, removes some of what is past the limits, and reports whether there is more to do.
func (s *Store) step() (more bool, err error) {
	s.mu.Lock()
	batch := s.pending[:min(len(s.pending), batchSize)]
	s.mu.Unlock()

	c := s.config.Load()
	var requests, responses int
	err = s.database.write(context.Background(), func(tx *sql.Tx) (err error) {
		changes := summaries{}
		if err = insertRequests(tx, batch, changes); err != nil {
			return err
		}
		if requests, err = pruneRequests(tx, c.History, changes); err != nil {
			return err
		}
		if responses, err = pruneResponses(tx, c.Responses); err != nil {
			return err
		}
		return changes.apply(tx)
	})
	if responses > 0 {
		s.unwiped.Store(true)
	}
	if err != nil {
		s.trouble.failed(err)
	} else if len(batch) > 0 {
		s.trouble.wrote()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = err; err == nil {
		s.pending, s.written = slices.Delete(s.pending, 0, len(batch)), s.written+len(batch)
	}
	close(s.stepped)
	s.stepped = make(chan struct{})
	return len(s.pending) >= batchSize || max(requests, responses) >= batchSize, err
}

// catchUp waits until the records kept so far are in the database, unless that is failing.
func (s *Store) catchUp(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for goal := s.written + len(s.pending); s.written < goal && s.failure == nil && ctx.Err() == nil; s.mu.Lock() {
		stepped := s.stepped
		s.mu.Unlock()
		s.wake()
		select {
		case <-stepped:
		case <-ctx.Done():
		}
	}
}

// cutoff is the time, in microseconds, before which things have expired.
func cutoff(retention time.Duration) int64 {
	if retention <= 0 {
		return 0
	}
	return time.Now().Add(-retention).UnixMicro()
}
