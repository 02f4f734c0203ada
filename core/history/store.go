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
	// flushInterval is the longest that a record waits for its batch.
	flushInterval = 500 * time.Millisecond
	// batchPause comes between full batches, so that another server can lock the file.
	batchPause = 5 * time.Millisecond
)

// ErrNotFound reports an id that does not exist, or that the caller may not see.
var ErrNotFound = errors.New("not found")

var errBacklog = errors.New("too many records are waiting to be written")

// Store is the database under data_dir. One goroutine writes the records, and applies the limits.
type Store struct {
	database   *database
	failureLog failureLog

	wakeup, closing, closed chan struct{}
	adoptionWarning         sync.Once

	mu sync.Mutex
	// pending keeps a record until it is committed, so that a reader always finds it in one place or the other.
	pending      []Request
	pendingByKey map[string]int
	written      int
	// failure is the error of the latest step. stepped is closed when the next step ends.
	failure error
	stepped chan struct{}
	// writing holds a semaphore for each key. Only one Response of a key waits for the writer, so that no key can
	// starve the others.
	writing map[string]chan struct{}
}

// Open returns at once. If the database cannot be used, that is logged and the store keeps retrying.
func Open(c *config.Config, metrics *report.Metrics, log hclog.Logger) *Store {
	path := filepath.Join(c.DataDir, "history.db")
	s := &Store{
		database: &database{path: path}, failureLog: failureLog{log: log.With("file", path), metrics: metrics, logged: map[string]time.Time{}},
		wakeup: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}), stepped: make(chan struct{}),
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

// Keep queues a request's record. It never blocks.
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
		s.failureLog.dropped("request", errBacklog)
	}
}

// displace makes room in a full queue: r replaces a record of the key that has the most waiting. If that is r's own
// key, r is dropped.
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
		s.failureLog.log.Error("the history lacks the last requests", "requests", len(s.pending), "error", s.failure)
	}
}

func (s *Store) wake() {
	select {
	case s.wakeup <- struct{}{}:
	default:
	}
}

func (s *Store) run() {
	defer close(s.closed)
	for {
		pause := flushInterval
		more, err := s.step()
		if err == nil && more {
			pause = batchPause
		}
		select {
		case <-s.wakeup:
		case <-time.After(pause):
		case <-s.closing:
			// Write what is pending. Do not retry if the last step timed out on a lock, but any other failure may have
			// passed.
			for again := !hasCode(err, codes.SQLITE_BUSY); again && s.waiting() > 0; again = err == nil {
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
		if o.hasUnadoptedRows() {
			s.adoptionWarning.Do(func() {
				s.failureLog.log.Warn("records and Responses from an earlier release do not expire until the server that stored them sets history.adopt = true")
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
		s.failureLog.failed(err)
	} else if len(batch) > 0 {
		s.failureLog.wrote()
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

// flush waits until the records kept so far are in the database, unless that is failing.
func (s *Store) flush(ctx context.Context) {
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
