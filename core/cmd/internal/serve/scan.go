package serve

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/discover"
)

const (
	// After a scan the scanner pauses for a multiple of the scan's duration, so that a large or slow folder costs
	// little. The multiple is idlePause for polling, and requestPause when a request asks for a scan.
	minScanInterval, idlePause, requestPause = 2 * time.Second, 200, 10
	// maxScanInterval bounds the pause when polling, since one scan may have been slow by chance.
	maxScanInterval = time.Minute
	// scanWait is how long a request or a reload waits for a scan, which an unreachable network drive can block for
	// ever.
	scanWait = 2 * time.Second
)

// firstSnapshot scans a config's folders with a new scanner.
func firstSnapshot(c *config.Config, log hclog.Logger) *snapshot {
	s := &scanner{busy: make(chan struct{}, 1), finder: discover.New(c.ModelsDir, log), config: c}
	return newSnapshot(c, s, s.scan())
}

// scanner finds the models that need no block. It lasts for as long as models_dir stays the same.
type scanner struct {
	// busy is a lock that can be waited for with a timeout. It guards the finder, began and ended.
	busy         chan struct{}
	finder       *discover.Finder
	began, ended time.Time
	// config is read only for keys that a reload cannot change.
	config *config.Config
	// cost is how long the last scan took.
	cost atomic.Int64
}

func (s *scanner) scan() map[string]config.Model {
	s.began = time.Now()
	found := setup.WithPulled(s.finder.Find(), s.config)
	s.ended = time.Now()
	s.cost.Store(int64(s.ended.Sub(s.began)))
	return found
}

func (s *scanner) pause(times int64) time.Duration { return time.Duration(times * s.cost.Load()) }

// rescan looks for models again, and returns once they are served. It does not read the config file.
func (s *server) rescan() {
	scanner := s.current.Load().scanner
	scanner.busy <- struct{}{}
	s.serveFound(scanner)
}

// rescanSoon is rescan with a bounded wait and a bounded share of CPU time, so it may return before new files are
// served.
func (s *server) rescanSoon() {
	scanner, asked := s.current.Load().scanner, time.Now()
	timeout, done := time.After(scanWait), make(chan struct{})
	select {
	case scanner.busy <- struct{}{}:
	case <-timeout:
		return
	}
	pause := scanner.pause(requestPause) - time.Since(scanner.ended)
	if scanner.began.After(asked) || pause > scanWait/10 {
		<-scanner.busy
		return
	}
	time.AfterFunc(pause, func() {
		defer close(done)
		s.serveFound(scanner)
	})
	select {
	case <-done:
	case <-timeout:
	}
}

// serveFound scans, serves what it finds, and unlocks the scanner, which the caller has locked.
func (s *server) serveFound(scanner *scanner) {
	defer func() { <-scanner.busy }()
	found := scanner.scan()
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.current.Load()
	if old.scanner != scanner || reflect.DeepEqual(found, old.found) {
		return
	}
	next := newSnapshot(old.declared, scanner, found)
	s.logFound(old.Config, next.Config)
	s.keepSources(next.Config)
	s.route(next, s.models.Rescan(next.Config))
}

// logFound logs the found models that were added and removed.
func (s *server) logFound(old, c *config.Config) {
	const mostNamed = 10
	tell := func(message string, in, notIn *config.Config) {
		var names []string
		for name, m := range in.Models {
			if m.Found && !notIn.Models[name].Found {
				names = append(names, name)
			}
		}
		if slices.Sort(names); len(names) > 0 {
			s.log.Info(message, "count", len(names), "models", strings.Join(names[:min(len(names), mostNamed)], ", "))
		}
	}
	tell("found models", c, old)
	tell("models have gone", old, c)
}

func logMissing(log hclog.Logger, c *config.Config) {
	if names := setup.Missing(c); len(names) > 0 {
		log.Warn("the config names models that were not found", "models", strings.Join(names, ", "))
	}
}

// watch notices new files until ctx ends. It polls, as network drives and containers' mounts send no events.
func (s *server) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(minScanInterval, s.current.Load().scanner.pause(idlePause)), maxScanInterval)):
			s.rescanSoon()
		}
	}
}
