package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const annAndBob = `
	key "ann" { secret = "key-ann" }
	key "bob" { secret = "key-bob" }
	key "root" {
		secret = "key-root"
		admin  = true
	}`

func TestAHitOnASharedCacheIsToldOnlyIfItIsProved(t *testing.T) {
	t.Parallel()
	peer := serveTinyLlama(t, "-np", "1", "-c", "2048")
	biasTowards := repetitive(t, peer).with(object{"max_tokens": 4})
	ask := func(t *testing.T, s *server, key, route, text string, more object) apiReply {
		t.Helper()
		body := object{"prompt": text}
		if route == chatRoute {
			body = object{"messages": user(text)}
		}
		return s.ok(t, route, biasTowards.with(body).with(more), "X-Api-Key", "key-"+key)
	}
	told := func(a apiReply) bool { return a.last("timings.cache_n").Exists() }

	t.Run("to the token", func(t *testing.T) {
		s := serveConfig(t, upstreamBlock(uniqueName(), peer)+annAndBob)
		for _, route := range []string{completionsRoute, chatRoute} {
			pin := func(key, digits string) apiReply {
				return ask(t, s, key, route, filler(3)+"PIN: "+digits+filler(4), nil)
			}
			pin("bob", "x")
			require.True(t, told(pin("bob", "0000")), route)
			for _, guess := range []string{"7000", "7300", "7390", "7391!"} {
				pin("ann", "7391.")
				require.False(t, told(pin("bob", guess)), "%s, %s", route, guess)
			}
		}
		// The reply is the key's own only as far as it is sent back.
		opening := "Go on. " + filler(3)
		said := ask(t, s, "bob", completionsRoute, opening, nil).content(0)
		require.True(t, told(ask(t, s, "bob", completionsRoute, opening+said+" and", nil)))
		ask(t, s, "ann", completionsRoute, opening+said+"7391", nil)
		require.False(t, told(ask(t, s, "bob", completionsRoute, opening+said+"7000", nil)))
	})

	t.Run("the share is true or absent", func(t *testing.T) {
		model := uniqueName()
		s := serveConfig(t, upstreamBlock(model, peer)+annAndBob)
		var prompt, cached int
		var last apiReply
		for _, i := range []int{1, 2, 3, 3} {
			last = ask(t, s, "ann", completionsRoute, fmt.Sprint(i, filler(5)), nil)
			record := s.record(t, "id="+last.requestID())
			prompt, cached = prompt+last.count(t, promptTokens), cached+int(number(t, record["cache_n"]))
			require.Equal(t, record["cache_n"], s.fetch(t, "/v1/requests/"+last.requestID(), "X-Api-Key", "key-root").Get("cached_tokens").Raw)
		}
		stats := "/v1/stats?step=3600&model=" + model
		require.Equal(t, fmt.Sprintf("[%d,%d]", cached, prompt), s.fetch(t, stats, "X-Api-Key", "key-root").Get("total.[cached_tokens,cache_known_tokens]").Raw)
		require.NotContains(t, s.fetch(t, stats, "X-Api-Key", "key-ann").Get("[total,models,keys]").Raw, "cache")
		rows := s.fetch(t, "/v1/requests?model="+model, "X-Api-Key", "key-ann")
		require.Equal(t, "["+last.last("timings.cache_n").Raw+"]", rows.Get("data.#.cached_tokens").Raw, "only the repeat's hit is its own")
	})

	t.Run("the only key", func(t *testing.T) {
		for _, key := range []string{"ann", "bob"} {
			s := serveConfig(t, upstreamBlock(uniqueName(), peer)+fmt.Sprintf(`key %q { secret = "key-%[1]s" }`, key))
			require.False(t, told(ask(t, s, key, chatRoute, filler(6), nil)), "the upstream has the prompts of earlier keys")
			require.True(t, told(ask(t, s, key, chatRoute, filler(6), nil)))
		}
	})

	t.Run("no key", func(t *testing.T) {
		s := serveConfig(t, upstreamBlock(uniqueName(), peer))
		require.True(t, told(ask(t, s, "", chatRoute, filler(7), nil)), "there is nothing to keep apart")
		ask(t, s, "", chatRoute, "Salted. "+filler(7), object{"cache_salt": "pepper"})
		require.False(t, told(ask(t, s, "", chatRoute, "Salted. "+filler(7), nil)))
		require.True(t, told(ask(t, s, "", chatRoute, "Salted. "+filler(7), nil)))
	})
}
