// Package records serves the history of requests, its statistics and the list of requests in flight, and cancels a request.
// A key sees only its own requests, unless it is an admin. Start at [Routes].
package records

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
	maxStep      = 366 * 24 * 60 * 60
)

// page is a part of the history, the newest request first.
type page struct {
	wire.List[report.Row]
	HasMore bool `json:"has_more"`
	// LastID is null on an empty page.
	LastID *string `json:"last_id"`
}

type cancellation struct {
	ID        string `json:"id"`
	Cancelled bool   `json:"cancelled"`
}

type routes struct {
	service  *infer.Service
	reporter *report.Reporter
	store    *history.Store
}

// Routes adds the routes.
func Routes(router gin.IRoutes, service *infer.Service, reporter *report.Reporter, store *history.Store) {
	r := routes{service, reporter, store}
	router.GET("/v1/requests", wire.Reply(r.list))
	router.GET("/v1/requests/live", wire.Reply(r.live))
	router.GET("/v1/requests/:id", wire.Reply(r.get))
	router.POST("/v1/requests/:id/cancel", wire.Reply(r.cancel))
	router.GET("/v1/stats", wire.Reply(r.stats))
}

func (r routes) list(c *gin.Context) (any, error) {
	q := readQuery(c, "id", "key", "model", "outcome", "since", "until", "limit", "after")
	filter, limit, after := q.filter(), q.integer("limit", maxLimit, defaultLimit), q.values.Get("after")
	if q.err != nil {
		return nil, q.err
	}
	requests, err := r.store.Requests(c.Request.Context(), q.caller, filter, requestID(after), limit+1)
	if errors.Is(err, history.ErrNotFound) {
		return nil, invalid("after", "must be the id of a request in the history, and %.80q is not, or no longer", after)
	} else if err != nil {
		return nil, wire.HistoryUnavailable(err)
	}
	p := page{List: wire.NewList([]report.Row{}), HasMore: len(requests) > limit}
	for _, request := range requests[:min(len(requests), limit)] {
		p.Data, p.LastID = append(p.Data, r.visible(c, request.Record).Row("", request.Outcome)), new(request.ID)
	}
	return p, nil
}

func (r routes) get(c *gin.Context) (any, error) {
	request, err := r.store.Request(c.Request.Context(), wire.HistoryCaller(c), requestID(c.Param("id")))
	if errors.Is(err, history.ErrNotFound) {
		return nil, wire.Refuse(http.StatusNotFound, "there is no request %.80q in the history", c.Param("id"))
	} else if err != nil {
		return nil, wire.HistoryUnavailable(err)
	}
	return r.visible(c, request.Record).Row("", request.Outcome), nil
}

func (r routes) live(c *gin.Context) (any, error) {
	rows, caller := []report.Row{}, wire.HistoryCaller(c)
	for _, live := range r.reporter.Live() {
		if caller.Sees(live.Key) {
			rows = append(rows, r.visible(c, live.Record).Row(live.Phase, ""))
		}
	}
	return wire.NewList(rows), nil
}

// cancel ends any request that the caller's list of live ones would show.
func (r routes) cancel(c *gin.Context) (any, error) {
	id := requestID(c.Param("id"))
	if !r.service.Cancel(wire.ExchangeOf(c).Caller, id, wire.HistoryCaller(c).Sees) {
		return nil, wire.Refuse(http.StatusNotFound, "there is no request %.80q in flight", c.Param("id"))
	}
	return cancellation{id, true}, nil
}

func (r routes) stats(c *gin.Context) (any, error) {
	q := readQuery(c, "key", "model", "outcome", "since", "until", "step")
	filter, step := q.filter(), q.integer("step", maxStep, 0)
	if q.err != nil {
		return nil, q.err
	}
	stats, err := r.store.Stats(c.Request.Context(), q.caller, filter, time.Duration(step)*time.Second)
	if errors.Is(err, history.ErrTooManyPoints) {
		return nil, invalid("step", "gives more than %d points: make it longer, or since later", history.MaxPoints)
	} else if err != nil {
		return nil, wire.HistoryUnavailable(err)
	}
	for _, group := range slices.Concat([]*history.Group{stats.Total}, stats.Models, stats.Keys, stats.Series) {
		if r.hidesCache(c, group.Withheld) {
			group.HideCache()
		}
	}
	return stats, nil
}

// hidesCache reports that the caller's replies hid their cache hits, so the history must hide them too.
func (r routes) hidesCache(c *gin.Context, withheld bool) bool {
	return !wire.HistoryCaller(c).Admin && (withheld || r.reporter.HideCache.Load())
}

// visible removes from a record what only an admin may read.
func (r routes) visible(c *gin.Context, record report.Record) report.Record {
	if record.Failure = record.Failure.For(wire.HistoryCaller(c).Admin); r.hidesCache(c, record.Withheld) {
		return record.WithoutCache()
	}
	return record
}
