package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/api"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
)

// server wires the parts together. They outlast a reload, which replaces only what inForce holds.
type server struct {
	log      hclog.Logger
	store    *history.Store
	reporter *report.Reporter
	models   *pool.Pool
	service  *infer.Service
	inForce  atomic.Pointer[configured]
	// stale says that the last reload was refused as a whole.
	stale atomic.Bool
}

type configured struct {
	*config.Config
	routes http.Handler
}

func newServer(c *config.Config, log hclog.Logger) *server {
	metrics := report.NewMetrics()
	store := history.Open(c, metrics, log)
	var progress io.Writer = os.Stderr
	if c.LogFormat == "json" {
		progress = io.Discard
	}
	s := &server{log: log, store: store, reporter: &report.Reporter{Log: log, Metrics: metrics, Keep: store.Keep}}
	s.models = pool.New(c, hub.New(log, progress), metrics, log)
	s.service = infer.New(s.models, s.reporter)
	s.route(c, s.models.Catalog())
	metrics.WatchReloads(func() bool { return s.stale.Load() || s.models.Stale() })
	return s
}

func (s *server) close() {
	s.models.Close()
	s.store.Close()
}

// route switches keys and the names of models together.
func (s *server) route(c *config.Config, models *pool.Catalog) {
	s.reporter.HideCache.Store(!c.Report.Cache)
	s.service.SetLimits(c.Keys)
	routes := api.Server{Config: c, Service: s.service.With(models), Reporter: s.reporter, History: s.store, Health: s.models.Health, Log: s.log}
	s.inForce.Store(&configured{c, routes.Handler()})
}

// http returns the HTTP server, whose requests end with ctx.
func (s *server) http(ctx context.Context) *http.Server {
	h := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.inForce.Load().routes.ServeHTTP(w, r) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          s.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	if s.inForce.Load().TLS.Certificate != nil {
		h.TLSConfig = &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.inForce.Load().TLS.Certificate, nil },
		}
	}
	return h
}

// reload puts the config in force, or changes nothing. checked is that of [pool.Pool.Reload].
func (s *server) reload(ctx context.Context, options config.Options) (checked <-chan error, _ error) {
	old := s.inForce.Load().Config
	// An engine that has stopped working must not cost a running model its place.
	options.Excuse = func(model string, err error) bool {
		return old.Models[model].Unchecked != nil && engineIsBroken(model, err)
	}
	c, err := loadConfigLogging(ctx, options, old.LogFormat)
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
	s.store.Configure(c)
	models, checked := s.models.Reload(c)
	s.route(c, models)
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
