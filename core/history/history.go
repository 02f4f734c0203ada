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

// ErrNotFound is an id that names nothing, or nothing that the caller may see.
var ErrNotFound = errors.New("not found")

var errBacklog = errors.New("too many records are waiting to be written")

// Store is the database under data_dir. One goroutine writes the records, and applies the limits.
type Store struct {
	database *database
	trouble  trouble

	hurry, closing, closed chan struct{}
	suggestAdoption        sync.Once

	mu sync.Mutex
	// pending keeps a record until it is committed, so that a reader always finds it in one place or the other.
	pending      []Request
	pendingByKey map[string]int
	written      int
	// failure is that of the latest step, and stepped is closed at the end of the next.
	failure error
	stepped chan struct{}
	// writing lets one Response of each key wait for the writer, so that no key can crowd the others out.
	writing map[string]chan struct{}
}

// Open returns at once. A database that cannot be used is logged, and tried again and again.
func Open(c *config.Config, metrics *report.Metrics, log hclog.Logger) *Store {
	path := filepath.Join(c.DataDir, "history.db")
	s := &Store{
		database: &database{path: path}, trouble: trouble{log: log.With("file", path), metrics: metrics, logged: map[string]time.Time{}},
		hurry: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}), stepped: make(chan struct{}),
		pendingByKey: map[string]int{}, writing: map[string]chan struct{}{},
	}
	s.database.config.Store(c)
	go s.run()
	return s
}

// Configure applies the limits and the keys of a reloaded config.
func (s *Store) Configure(c *config.Config) {
	s.database.config.Store(c)
	s.wake()
}

// Keep takes a request's record, and never waits.
func (s *Store) Keep(r report.Record) {
	request := Request{Record: r, Outcome: r.Outcome()}
	// An error's message may repeat what the client sent.
	request.Err, request.Shown = nil, nil
	s.mu.Lock()
	waiting := len(s.pending)
	if waiting < maxPending {
		s.pending = append(s.pending, request)
		s.pendingByKey[r.Key]++
	} else {
		s.displace(request)
	}
	s.mu.Unlock()
	switch waiting {
	case batchSize:
		s.wake()
	case maxPending:
		s.trouble.dropped("request", errBacklog)
	}
}

// displace gives a record the place of one from the key that has most waiting, unless that is its own.
func (s *Store) displace(r Request) {
	most := r.Key
	for key, count := range s.pendingByKey {
		if count > s.pendingByKey[most] {
			most = key
		}
	}
	// The first batch may be being written.
	for i := len(s.pending) - 1; i >= batchSize && most != r.Key; i-- {
		if s.pending[i].Key == most {
			s.pending[i] = r
			s.pendingByKey[most]--
			s.pendingByKey[r.Key]++
			return
		}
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
		if err == nil && more {
			pause = breather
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
// It ends with a checkpoint, so that the file is whole if it is copied or moved, and deleted text leaves the log.
func (s *Store) step() (more bool, err error) {
	s.mu.Lock()
	batch := s.pending[:min(len(s.pending), batchSize)]
	s.mu.Unlock()

	var requests, responses int
	err = s.database.write(context.Background(), func(tx *sql.Tx, o *owners) (err error) {
		if o.awaitAdoption() {
			s.suggestAdoption.Do(func() {
				s.trouble.log.Warn("records and Responses from an earlier release do not expire until the server that stored them sets history.adopt = true")
			})
		}
		changes := summaries{}
		if err = insertRequests(tx, o, batch, changes); err != nil {
			return err
		}
		if requests, err = pruneRequests(tx, o, changes); err != nil {
			return err
		}
		if responses, err = pruneResponses(tx, o); err != nil {
			return err
		}
		return changes.apply(tx)
	})
	if err == nil {
		s.database.checkpoint()
	}
	if err != nil {
		s.trouble.failed(err)
	} else if len(batch) > 0 {
		s.trouble.wrote()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = err; err == nil {
		for _, r := range batch {
			s.pendingByKey[r.Key]--
		}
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
