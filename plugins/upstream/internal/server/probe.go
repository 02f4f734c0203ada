package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// identity is what a server says of itself.
type identity struct {
	*kind
	model   string
	context int
}

// Describe returns the server's kind and its context length, or 0. It reports false until a Probe has succeeded.
func (s *Server) Describe() (kind string, context int, known bool) {
	if id := s.found.Load(); id != nil {
		return id.name, id.context, true
	}
	return "", 0, false
}

// Probe checks that the server can answer, and detects what it is. An error that waiting will not fix has the kind
// Invalid.
func (s *Server) Probe(ctx context.Context) error {
	id, err := s.identify(ctx)
	if err != nil {
		// What comes back may be another process, with other flags.
		s.reportedHit.Store(false)
		// The waiting requests would otherwise fail one by one, and be late in moving to another replica.
		s.gate.Flush()
		if f, ok := errors.AsType[*failure](err); ok {
			if f.status == http.StatusUnauthorized || f.status == http.StatusForbidden || f.status/100 == 3 {
				return sdk.Errorf(sdk.Invalid, "%v", err)
			}
			return sdk.Errorf(sdk.Unavailable, "%v", err)
		}
		return err
	}
	if slots, err := s.slots(ctx, id); err == nil {
		s.gate.Resize(slots)
	}
	s.found.Store(id)
	return nil
}

func (s *Server) get(ctx context.Context, url string) (gjson.Result, error) {
	return s.fetch(ctx, url, nil, 8<<20)
}

func (s *Server) identify(ctx context.Context) (*identity, error) {
	listing, err := s.get(ctx, s.Address.api+"/models")
	// A server need not list its models, if the operator has named one.
	if err != nil && (!missing(err) || s.config.Model == "") {
		return nil, err
	}
	cards := listing.Get("data").Array()
	id := &identity{kind: s.detect(ctx, listing.Get("data.0.owned_by").Str), model: s.config.Model}
	if id.health {
		health, err := s.get(ctx, s.Address.root+"/health")
		// A gateway may pass on only OpenAI's routes.
		if err != nil && !missing(err) {
			return nil, err
		} else if status := health.Get("status").Str; id.kind == freeToken && err == nil && status != "ok" {
			return nil, sdk.Errorf(sdk.Unavailable, "the upstream's status is %q", s.config.Redact(status))
		}
	}
	if id.kind == tabby {
		// Its listing has no context length, and shows an admin every model on the disk.
		if loaded, err := s.get(ctx, s.Address.api+"/model"); err == nil {
			cards = []gjson.Result{loaded}
		}
	}
	// Keep the model that was chosen before, even if Ollama has since pulled a second or vLLM has loaded an adapter.
	if before := s.found.Load(); before != nil && slices.ContainsFunc(cards, func(c gjson.Result) bool { return c.Get("id").Str == before.model }) {
		id.model = before.model
	}
	if id.model == "" {
		// Tacho's presets and aliases, and vLLM's adapters, are other names of their parent.
		ids := listing.Get("data.#.id").Array()
		cards = slices.DeleteFunc(cards, func(c gjson.Result) bool {
			parent := c.Get("parent").Str
			return parent != c.Get("id").Str && slices.ContainsFunc(ids, func(other gjson.Result) bool { return other.Str == parent })
		})
		if len(cards) != 1 {
			return nil, sdk.Errorf(sdk.Invalid, "the upstream lists %d models, so the model option must name one: %s",
				len(cards), s.config.Redact(listing.Get("data.#.id").Raw))
		}
		id.model = cards[0].Get("id").String()
	}
	if id.kind == ollama {
		// Ollama takes the operator's context, and tells its own only while the model is loaded.
		running, _ := s.get(ctx, s.Address.root+"/api/ps")
		id.context = cmp.Or(s.config.Context, contextOf(running.Get("models").Array(), "name", id.model, id.model+":latest"))
		return id, nil
	}
	if len(cards) == 1 {
		// Servers of one model answer to any name.
		id.context = contextOf(cards, "id", cards[0].Get("id").Str)
	}
	id.context = cmp.Or(id.context, contextOf(cards, "id", id.model), s.config.Context)
	return id, nil
}

func (s *Server) detect(ctx context.Context, owner string) *kind {
	for _, k := range kinds {
		if k.name == s.config.Kind || s.config.Kind == "" && owner != "" && k.owner == owner {
			return k
		}
	}
	greeting, err := s.get(ctx, s.Address.root+"/")
	if strings.HasPrefix(greeting.Raw, "Ollama is running") {
		return ollama
	} else if before := s.found.Load(); before != nil && before.kind == ollama && err != nil {
		return ollama
	}
	return generic
}

func contextOf(cards []gjson.Result, key string, names ...string) int {
	for _, card := range cards {
		if slices.Contains(names, card.Get(key).Str) {
			return count(card, "meta.n_ctx", "max_model_len", "context_length", "parameters.max_seq_len").Or(0)
		}
	}
	return 0
}

// KeepsScopesApart reports that the server is known to have a cache for each salt.
func (s *Server) KeepsScopesApart() bool {
	id := s.found.Load()
	return id != nil && id.salt
}
