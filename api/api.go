package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/api/internal/admin"
	"github.com/tacho/tacho/api/internal/anthropic"
	"github.com/tacho/tacho/api/internal/dashboard"
	"github.com/tacho/tacho/api/internal/embeddings"
	"github.com/tacho/tacho/api/internal/llamacpp"
	"github.com/tacho/tacho/api/internal/ollama"
	"github.com/tacho/tacho/api/internal/openai"
	"github.com/tacho/tacho/api/internal/openapi"
	"github.com/tacho/tacho/api/internal/records"
	"github.com/tacho/tacho/api/internal/responses"
	"github.com/tacho/tacho/api/internal/tabby"
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Server holds what the routes depend on.
type Server struct {
	Config   *config.Config
	Service  *infer.Service
	Reporter *report.Reporter
	History  *history.Store
	// Health returns "ok", "loading" or "error".
	Health func() string
	// Pull downloads a model by the name that an Ollama client gives it, and returns once it is served.
	Pull func(ctx context.Context, name string, report func(infer.PullProgress)) error
	// Reload reads the config file again, and returns once it is in force or refused. It is nil if there is no file.
	Reload func(ctx context.Context) error
	Log    hclog.Logger
}

// Handler returns all the routes.
func (s Server) Handler() http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.Use(begin, s.logFaults, gin.CustomRecoveryWithWriter(s.Log.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Error}), recovered))
	if origins := s.Config.CORS.Origins; len(origins) > 0 {
		router.Use(crossOrigin(origins))
	}
	router.NoRoute(ollama.RefuseOthers, refuse(http.StatusNotFound, "there is no route %s %.200q"))
	router.NoMethod(refuse(http.StatusMethodNotAllowed, "%s is not allowed on %.200q"))
	for _, path := range []string{"/health", "/v1/health"} {
		router.Match([]string{http.MethodGet, http.MethodHead}, path, s.health)
	}
	router.HEAD("/", ollama.Heartbeat)
	dashboard.Routes(router)
	openapi.Routes(router)

	guarded := router.Group("", newGuard(s.Config, s.Service, s.Reporter).admit)
	guarded.GET("/metrics", s.metrics)
	openai.Routes(guarded, s.Service)
	responses.Routes(guarded, s.Service, s.History)
	anthropic.Routes(guarded, s.Service)
	llamacpp.Routes(guarded, s.Service)
	ollama.Routes(guarded, s.Service, s.Pull)
	tabby.Routes(guarded, s.Service)
	embeddings.Routes(guarded, s.Service)
	admin.Routes(guarded, s.Service, s.Reload)
	records.Routes(guarded, s.Service, s.Reporter, s.History)
	for _, route := range router.Routes() {
		s.Log.Trace("route", "method", route.Method, "path", route.Path)
	}
	return withCleanPaths(router, s.Config)
}

// begin chooses, by the path, the dialect of the request's errors and rate-limit headers.
func begin(c *gin.Context) {
	switch path := c.Request.URL.Path; {
	case strings.HasPrefix(path, anthropic.Path):
		wire.Begin(c, anthropic.Error, anthropic.RateLimits)
	case strings.HasPrefix(path, ollama.Path):
		wire.Begin(c, ollama.Error, wire.OpenAIRateLimits)
	default:
		wire.Begin(c, wire.OpenAIError, wire.OpenAIRateLimits)
	}
}

// logFaults logs a 5xx error under its request id, since the caller may have been given a message without the details.
func (s Server) logFaults(c *gin.Context) {
	if c.Next(); len(c.Errors) > 0 && c.Writer.Status() >= http.StatusInternalServerError {
		e := wire.ExchangeOf(c)
		s.Log.Warn("failed", "id", e.ID, "api", e.API, "error", hclog.Quote(c.Errors.Last().Error()))
	}
}

func recovered(c *gin.Context, _ any) {
	wire.Fail(c, sdk.Errorf(sdk.Internal, "the server failed on this request; its log has the cause"))
}

func refuse(status int, format string) gin.HandlerFunc {
	return func(c *gin.Context) { wire.Fail(c, wire.Refuse(status, format, c.Request.Method, c.Request.URL.Path)) }
}

func (s Server) metrics(c *gin.Context) {
	caller := wire.ExchangeOf(c).Caller
	// A key may be limited to a preset, whose metrics are kept under its model's name.
	models := slices.Clone(caller.Models)
	if len(models) > 0 {
		for _, m := range s.Service.Models(caller) {
			models = append(models, m.Name)
		}
	}
	s.Reporter.Handler(models, caller.Admin).ServeHTTP(c.Writer, c.Request)
}

func (s Server) health(c *gin.Context) {
	health, status := s.Health(), http.StatusServiceUnavailable
	if health == "ok" {
		status = http.StatusOK
	}
	c.JSON(status, wire.Status{Status: health})
}
