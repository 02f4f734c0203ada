package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func (s *server) series(t *testing.T, secret string) []string {
	return captures(`(?m)^([^#].*) \S+$`, s.get(t, "/metrics", "X-Api-Key", secret).text)
}

func TestClientsCannotAddSeries(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, `key "team" { secret = "team-secret" }`)
	stray := func(word string) {
		key := []string{"X-Api-Key", "team-secret"}
		s.ok(t, chatRoute, say("a").with(object{"user": word, "cache_salt": word}), key...)
		for _, a := range []apiReply{
			s.post(t, chatRoute, say("a").with(object{"model": word}), key...),
			s.post(t, messagesRoute, say("a").with(object{"model": word}), key...),
			s.post(t, "/v1/embeddings", object{"model": word, "input": "a"}, key...),
			s.post(t, chatRoute, say("a"), "X-Api-Key", word),
			s.post(t, chatRoute, word, key...),
			s.post(t, "/"+word, say("a"), key...),
			s.do(t, strings.ToUpper(word), chatRoute, "", key...),
			s.get(t, "/v1/models/"+word, key...),
			s.get(t, "/v1/requests/"+word, key...),
			s.get(t, "/props?model="+word, key...),
		} {
			require.GreaterOrEqual(t, a.status, http.StatusBadRequest)
		}
	}
	stray("first")
	before := s.series(t, "team-secret")
	require.Contains(t, before, `tacho_requests_total{model="",outcome="invalid"}`)
	for i := range 20 {
		stray(fmt.Sprint("stray", i))
	}
	require.Equal(t, before, s.series(t, "team-secret"))
}

func TestAKeySeesOnlyItsModelsMetrics(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, v1Engine(t)+`
		key "everything" { secret = "all-secret" }
		key "limited" {
			secret = "limited-secret"
			models = ["alias"]
		}
		model "mine" {
			engine  = "v1"
			aliases = ["alias"]
		}`)
	for _, model := range []string{"m", "mine", "none"} {
		s.post(t, chatRoute, say("a").with(object{"model": model}), "X-Api-Key", "all-secret")
	}
	var mine []string
	all := s.series(t, "all-secret")
	for _, series := range all {
		require.NotRegexp(t, `everything|\blimited`, series)
		if strings.Contains(series, `model="mine"`) {
			mine = append(mine, series)
		}
	}
	require.Subset(t, all, []string{"go_goroutines", `tacho_requests_total{model="m",outcome="ok"}`})
	require.Contains(t, mine, `tacho_kv_cache_used_tokens{model="mine"}`)
	require.Equal(t, mine, s.series(t, "limited-secret"))
}
