package main

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/api"
	"github.com/tacho/tacho/core/cmd/internal/inventory"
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
	// changing is held while a reload or a rescan replaces inForce.
	changing sync.Mutex
	// reloads takes each request for one, as a channel for its outcome. It is nil if there is no file to read.
	reloads chan chan<- error
	// stopped is closed once nothing reads reloads.
	stopped chan struct{}
	// stale says that the last reload was refused as a whole.
	stale atomic.Bool
}

type configured struct {
	// Config is written with found.
	*config.Config
	written *config.Config
	found   map[string]config.Model
	scanner *scanner
	models  *pool.Catalog
	routes  http.Handler
}

func newConfigured(written *config.Config, scanner *scanner, found map[string]config.Model) *configured {
	return &configured{Config: written.With(found), written: written, found: found, scanner: scanner}
}

func newServer(written *config.Config, hasFile bool, log hclog.Logger) *server {
	first := scanned(written, log)
	c := first.Config
	metrics := report.NewMetrics()
	store := history.Open(c, metrics, log)
	var progress io.Writer = os.Stderr
	if c.LogFormat == "json" {
		progress = io.Discard
	}
	s := &server{log: log, store: store, reporter: &report.Reporter{Log: log, Metrics: metrics, Keep: store.Keep}, stopped: make(chan struct{})}
	if hasFile {
		s.reloads = make(chan chan<- error)
	}
	s.logFound(written, c)
	logMissing(log, c)
	s.keepSources(c)
	s.models = pool.New(c, hub.New(log, progress), metrics, log)
	s.service = infer.New(s.models, s.reporter)
	s.route(first, s.models.Catalog())
	metrics.WatchReloads(func() bool { return s.stale.Load() || s.models.Stale() })
	return s
}

func (s *server) keepSources(c *config.Config) {
	if err := inventory.KeepSources(context.Background(), c); err != nil {
		s.log.Warn("a conversion that is a model's source may be removed: copy it out of data_dir", "error", err)
	}
}

func (s *server) close() {
	s.models.Close()
	s.store.Close()
}

// route switches keys and the names of models together.
func (s *server) route(c *configured, models *pool.Catalog) {
	s.reporter.HideCache.Store(!c.Report.Cache)
	s.service.SetLimits(c.Keys)
	service := s.service.With(models, func() *pool.Catalog {
		if len(c.ModelsDir) > 0 {
			s.rescanSoon()
		}
		// Under another config, the caller's key may mean something else.
		if now := s.inForce.Load(); now.written == c.written {
			return now.models
		}
		return models
	})
	routes := api.Server{Config: c.Config, Service: service, Reporter: s.reporter, History: s.store, Health: s.models.Health, Pull: s.pull, Log: s.log}
	if s.reloads != nil {
		routes.Reload = s.askReload
	}
	c.models, c.routes = models, routes.Handler()
	s.inForce.Store(c)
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
