package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
)

// guard decides who may call: holders of a key or, if there are no keys, anyone but a foreign web page.
type guard struct {
	keys     []infer.Caller
	hosts    []string
	origins  []string
	service  *infer.Service
	reporter *report.Reporter
}

func newGuard(c *config.Config, service *infer.Service, reporter *report.Reporter) *guard {
	g := &guard{hosts: c.AllowedHosts, origins: c.CORS.Origins, service: service, reporter: reporter}
	for name, k := range c.Keys {
		g.keys = append(g.keys, infer.Caller{Key: name, Digest: k.Digest(), Admin: k.Admin, Models: k.Models, Priority: k.HighestPriority()})
	}
	return g
}

func (g *guard) admit(c *gin.Context) {
	exchange := wire.ExchangeOf(c)
	var err error
	if len(g.keys) > 0 {
		exchange.Caller, err = g.identify(c.Request.Header)
	} else {
		exchange.Caller, err = infer.Caller{Admin: true}, g.checkBrowser(c.Request)
	}
	if err != nil {
		g.reporter.Deny(exchange.ID, exchange.API, c.Request.RemoteAddr, err)
		wire.Fail(c, err)
		return
	}
	exchange.Priority, exchange.Quota = exchange.Caller.Priority, g.service.Quota
}

// identify tries both headers, since some clients fill the one they do not use with a placeholder.
func (g *guard) identify(header http.Header) (infer.Caller, error) {
	offered := []string{header.Get("X-Api-Key")}
	if scheme, secret, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		offered = slices.Insert(offered, 0, strings.TrimSpace(secret))
	}
	failure := wire.Refuse(http.StatusUnauthorized, "an API key is required, as Authorization: Bearer KEY or x-api-key: KEY")
	for _, secret := range offered {
		if secret == "" {
			continue
		}
		digest := sha256.Sum256([]byte(secret))
		for _, k := range g.keys {
			if subtle.ConstantTimeCompare(digest[:], k.Digest[:]) == 1 {
				return k, nil
			}
		}
		failure = wire.Refuse(http.StatusUnauthorized, "the API key is not valid")
	}
	failure.Code = "invalid_api_key"
	return infer.Caller{}, failure
}

// checkBrowser keeps other sites' pages away from a server without keys. Origin shows a cross-site request,
// and Host shows DNS rebinding.
func (g *guard) checkBrowser(r *http.Request) error {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if _, err := netip.ParseAddr(host); err != nil && host != "" && host != "localhost" && !slices.Contains(g.hosts, host) {
		return wire.Refuse(http.StatusForbidden,
			"a server without keys does not answer to the Host %.200q: add it to allowed_hosts, or add a key", host)
	}
	if origin := r.Header.Get("Origin"); origin != "" && !slices.Contains(g.origins, origin) && !slices.Contains(g.origins, "*") {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return wire.Refuse(http.StatusForbidden, "a server without keys does not answer pages from the Origin %.200q: add it to cors.origins", origin)
		}
	}
	return nil
}
