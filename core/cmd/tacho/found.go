package main

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/discover"
)

const (
	// Scans are at least scanEvery apart, and rest so many times as long as they take, so that a large or slow folder costs little.
	scanEvery, idleRest, askedRest = 2 * time.Second, 200, 10
	// scanAtLeast bounds that rest, as one scan may have been slow by chance.
	scanAtLeast = time.Minute
	// scanWait is how long a request or a reload waits for a scan, which a lost network drive can hold up for ever.
	scanWait = 2 * time.Second
)

// withFound returns the config with the models that need no block. It logs the folders that cannot be read.
func withFound(c *config.Config, log hclog.Logger) *config.Config { return scanned(c, log).Config }

// scanned looks for a config's models for the first time.
func scanned(c *config.Config, log hclog.Logger) *configured {
	s := &scanner{busy: make(chan struct{}, 1), finder: discover.New(c.ModelsDir, log), config: c}
	return newConfigured(c, s, s.scan())
}

// scanner finds the models that need no block. It lasts for as long as models_dir stays the same.
type scanner struct {
	// busy is a lock that can be waited for with a timeout. It guards the finder, began and ended.
	busy         chan struct{}
	finder       *discover.Finder
	began, ended time.Time
	// config is read only for what no reload can change.
	config *config.Config
	// cost is how long the last scan took.
	cost atomic.Int64
}

func (s *scanner) scan() map[string]config.Model {
	s.began = time.Now()
	found := withPulled(s.finder.Find(), s.config)
	s.ended = time.Now()
	s.cost.Store(int64(s.ended.Sub(s.began)))
	return found
}

func (s *scanner) rest(times int64) time.Duration { return time.Duration(times * s.cost.Load()) }

// rescan looks for models again, and returns once they are served. It does not read the config file.
func (s *server) rescan() {
	scanner := s.inForce.Load().scanner
	scanner.busy <- struct{}{}
	s.serveFound(scanner)
}

// rescanSoon is rescan in a bounded time and a bounded share of the processor, so it may return before new files are served.
func (s *server) rescanSoon() {
	scanner, asked := s.inForce.Load().scanner, time.Now()
	timeout, done := time.After(scanWait), make(chan struct{})
	select {
	case scanner.busy <- struct{}{}:
	case <-timeout:
		return
	}
	rest := scanner.rest(askedRest) - time.Since(scanner.ended)
	if scanner.began.After(asked) || rest > scanWait/10 {
		<-scanner.busy
		return
	}
	time.AfterFunc(rest, func() {
		defer close(done)
		s.serveFound(scanner)
	})
	select {
	case <-done:
	case <-timeout:
	}
}

// serveFound scans, and frees the scanner that its caller has taken.
func (s *server) serveFound(scanner *scanner) {
	defer func() { <-scanner.busy }()
	found := scanner.scan()
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.inForce.Load()
	if old.scanner != scanner || reflect.DeepEqual(found, old.found) {
		return
	}
	next := newConfigured(old.written, scanner, found)
	s.logFound(old.Config, next.Config)
	s.keepSources(next.Config)
	s.route(next, s.models.Rescan(next.Config))
}

// logFound tells of the found models that have come and gone.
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

// missing lists the models that the config names, and that were not found.
func missing(c *config.Config) []string {
	names := c.Missing()
	for name, m := range c.Models {
		if m.LacksSource() && !m.Found {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func logMissing(log hclog.Logger, c *config.Config) {
	if names := missing(c); len(names) > 0 {
		log.Warn("the config names models that were not found", "models", strings.Join(names, ", "))
	}
}

// watch notices new files until ctx ends. It polls, as network drives and containers' mounts send no events.
func (s *server) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(scanEvery, s.inForce.Load().scanner.rest(idleRest)), scanAtLeast)):
			s.rescanSoon()
		}
	}
}
