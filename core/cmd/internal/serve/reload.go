package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

const (
	notReloaded    = "the config was not reloaded, and the old one stays in force"
	partlyReloaded = "the config was not reloaded for these models, which stay as they were"
)

// requestReload does what SIGHUP does, and returns the outcome.
func (s *server) requestReload(ctx context.Context) error {
	outcome := make(chan error, 1)
	select {
	case s.reloads <- outcome:
	case <-s.stopped:
		return pool.ErrShutdown
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-outcome:
		return err
	case <-s.stopped:
		return pool.ErrShutdown
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reloadLoop reloads the config at each SIGHUP and each requestReload, until ctx ends.
func (s *server) reloadLoop(ctx context.Context, hangups <-chan os.Signal, options config.Options) {
	defer close(s.stopped)
	var (
		// The pool's checks are awaited in the select below, since one may download a model and a reload that revokes a
		// key must not wait for that.
		checked <-chan error
		// waiting holds those who get the outcome of the latest checks, which supersede any earlier ones.
		waiting []chan<- error
	)
	for {
		var reply chan<- error = make(chan error, 1)
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		case reply = <-s.reloads:
		case err := <-checked:
			if err == nil {
				s.log.Info("reloaded the config", "file", options.File)
			} else {
				s.log.Error(partlyReloaded, "error", err)
				err = sdk.Errorf(sdk.Invalid, "%s: %v", partlyReloaded, err)
			}
			for _, reply := range waiting {
				reply <- err
			}
			waiting = nil
			continue
		}
		pending, err := s.reload(ctx, options)
		if s.stale.Store(err != nil); err == nil {
			checked, waiting = pending, append(waiting, reply)
		} else if ctx.Err() == nil {
			s.log.Error(notReloaded, "error", err)
			reply <- sdk.Errorf(sdk.Invalid, "%s: %v", notReloaded, err)
		}
	}
}

// reload applies the config file, or changes nothing and returns an error. checked is as in [pool.Pool.Reload].
func (s *server) reload(ctx context.Context, options config.Options) (checked <-chan error, _ error) {
	old := s.current.Load().declared
	// Excuse a broken engine only if it was already broken. Otherwise refuse the reload, so that the running model
	// stays.
	options.Excuse = func(model string, err error) bool {
		return old.Models[model].Unchecked != nil && setup.EngineIsBroken(model, err)
	}
	c, err := setup.LoadConfigLogging(ctx, options, old.LogFormat)
	if err != nil {
		return nil, err
	}
	if keys := needRestart(old, c); keys != nil {
		return nil, fmt.Errorf("only a restart can change %s", strings.Join(keys, " or "))
	}
	if len(old.Keys) > 0 && len(c.Keys) == 0 && !c.AllowKeyless {
		return nil, errors.New("it has no key, so every caller would be an admin. Keep a key block, or set allow_keyless = true")
	}
	s.log.SetLevel(hclog.LevelFromString(c.LogLevel))
	logUnchecked(s.log, c)
	var next *snapshot
	if slices.Equal(c.ModelsDir, old.ModelsDir) {
		s.rescanSoon()
	} else {
		next = firstSnapshot(c, s.log)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	before := s.current.Load()
	if next == nil {
		next = newSnapshot(c, before.scanner, before.found)
	}
	s.logFound(before.Config, next.Config)
	logMissing(s.log, next.Config)
	s.keepSources(next.Config)
	s.store.Configure(next.Config)
	models, checked := s.models.Reload(next.Config)
	s.route(next, models)
	return checked, nil
}

func needRestart(old, c *config.Config) (keys []string) {
	differ := func(key string, a, b any) {
		if a != b {
			keys = append(keys, key)
		}
	}
	differ("listen", old.Listen, c.Listen)
	differ("data_dir", old.DataDir, c.DataDir)
	differ("log_format", old.LogFormat, c.LogFormat)
	differ("whether there is tls", old.TLS.Certificate == nil, c.TLS.Certificate == nil)
	return keys
}
