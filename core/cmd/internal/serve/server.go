package serve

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

// server holds the parts of a running server. They outlast a reload, which replaces only the current snapshot.
type server struct {
	log      hclog.Logger
	store    *history.Store
	reporter *report.Reporter
	models   *pool.Pool
	service  *infer.Service
	current  atomic.Pointer[snapshot]
	// changing is held while a reload or a rescan replaces current.
	changing sync.Mutex
	// reloads receives requests to reload, each as a channel for its outcome. It is nil if there is no config file.
	reloads chan chan<- error
	// stopped is closed once nothing reads reloads.
	stopped chan struct{}
	// stale says that the last reload was refused as a whole.
	stale atomic.Bool
}

// snapshot is a config with its models and its router. It does not change once it is current.
type snapshot struct {
	// Config is the declared config plus the found models.
	*config.Config
	declared *config.Config
	found    map[string]config.Model
	scanner  *scanner
	models   *pool.Catalog
	routes   http.Handler
}

func newSnapshot(declared *config.Config, scanner *scanner, found map[string]config.Model) *snapshot {
	return &snapshot{Config: declared.With(found), declared: declared, found: found, scanner: scanner}
}

func newServer(declared *config.Config, hasFile bool, log hclog.Logger) *server {
	first := firstSnapshot(declared, log)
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
	s.logFound(declared, c)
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

// route builds the router for c and makes c current, so that the keys and the model names change together.
func (s *server) route(c *snapshot, models *pool.Catalog) {
	s.reporter.HideCache.Store(!c.Report.Cache)
	s.service.SetLimits(c.Keys)
	service := s.service.With(models, func() *pool.Catalog {
		if len(c.ModelsDir) > 0 {
			s.rescanSoon()
		}
		// After a reload the caller's key may have other rights, so the request keeps its old catalog.
		if now := s.current.Load(); now.declared == c.declared {
			return now.models
		}
		return models
	})
	routes := api.Server{Config: c.Config, Service: service, Reporter: s.reporter, History: s.store, Health: s.models.Health, Pull: s.pull, Log: s.log}
	if s.reloads != nil {
		routes.Reload = s.requestReload
	}
	c.models, c.routes = models, routes.Handler()
	s.current.Store(c)
}

// http returns the HTTP server, whose requests end with ctx.
func (s *server) http(ctx context.Context) *http.Server {
	h := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.current.Load().routes.ServeHTTP(w, r) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          s.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	if s.current.Load().TLS.Certificate != nil {
		h.TLSConfig = &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.current.Load().TLS.Certificate, nil },
		}
	}
	return h
}
