package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func prometheusTool(t *testing.T, name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("this test needs %s on PATH, from Debian's package prometheus", name)
	}
	return exec.Command(name, args...)
}

func TestEachAlertFiresAndStaysQuiet(t *testing.T) {
	t.Parallel()
	rules := inRepository("configs", "prometheus-alerts.yml")
	succeed(t, prometheusTool(t, "promtool", "check", "rules", "--lint-fatal", rules))
	succeed(t, prometheusTool(t, "promtool", "test", "rules", "testdata/alerts.yml"))
	require.Equal(t, captures(`- alert: (\w+)`, readFile(t, rules)), captures(`- name: (\w+)`, readFile(t, "testdata/alerts.yml")))
}

// scrape starts a Prometheus with the files in configs/, changed only in its target and its intervals.
func scrape(t *testing.T, s *server, secret string) *server {
	dir, config := t.TempDir(), readFile(t, inRepository("configs", "prometheus.yml"))
	require.Equal(t, []string{`"127.0.0.1:8080"`}, captures(`targets: \[(.*)\]`, config))
	config = strings.NewReplacer("127.0.0.1:8080", strings.TrimPrefix(s.url, "http://"), "15s", "1s").Replace(config)
	writeFile(t, filepath.Join(dir, "tacho.key"), secret+"\n")
	writeFile(t, filepath.Join(dir, "prometheus-alerts.yml"), readFile(t, inRepository("configs", "prometheus-alerts.yml")))
	p := spawn(t, prometheusTool(t, "prometheus", "--config.file", writeFile(t, filepath.Join(dir, "prometheus.yml"), config),
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")).stopWithTest(t)
	p.url = "http://" + p.await(t, `Listening on".* address=(\S+)\n`)
	p.await(t, "ready to receive web requests")
	return p
}

// answers reports whether a query gives Prometheus a number that is not 0.
func (s *server) answers(t *testing.T, query string) bool {
	a := s.get(t, "/api/v1/query?query="+url.QueryEscape(query))
	require.Equal(t, http.StatusOK, a.status, "%s: %s", query, a.text)
	return slices.ContainsFunc(a.last("data.result.#.value.1").Array(), func(value gjson.Result) bool { return number(t, value.Str) > 0 })
}

func TestPrometheusAndGrafana(t *testing.T) {
	t.Parallel()
	lint := prometheusTool(t, "promtool", "check", "metrics")
	// A native engine has no bandwidth if the machine was busy when it loaded.
	statsModel := fmt.Sprintf("model \"gauged\" {\n engine = \"scripted\"\n source = %q\n pinned = true\n}\n", filepath.Dir(writeFile(t, t.TempDir()+"/gauged", "")))
	s := serveConfig(t, v1Engine(t)+scriptedModel(t)+statsModel+`
		max_loaded = 3
		key "prometheus" { secret = "scraper-secret" }
		model "drafts" {
			engine = "v1"
			pinned = true
			draft { ngram = true }
			options { vram = 4096 }
		}
		model "other" { engine = "v1" }`)
	key := []string{"X-Api-Key", "scraper-secret"}
	p := scrape(t, s, key[1])
	p.until(t, "the first scrape", func() bool { return p.answers(t, `up{job="tacho"}`) })

	s.post(t, chatRoute, say("ABORT").with(object{"model": "m"}), key...)
	s.until(t, "m is back", func() bool {
		return s.post(t, chatRoute, say("a").with(object{"model": "m"}), key...).status == http.StatusOK
	})
	s.ok(t, chatRoute, say("evicts m").with(object{"model": "other"}), key...)
	round := 0
	work := func() {
		s.ok(t, completionsRoute, object{"model": "gauged", "prompt": "a CROWDED server"}, key...)
		// The second prompt hits the cache, and the third would have.
		for _, prompt := range []string{"a", "ab", "b"} {
			round++
			s.ok(t, chatRoute, say(prompt[:1]+filler(20)+prompt+fmt.Sprint(round)).with(object{"model": "drafts", "max_tokens": 5}), key...)
		}
	}
	dashboard := readFile(t, inRepository("configs", "grafana-dashboard.json"))
	require.True(t, gjson.Valid(dashboard))
	queries := gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	require.Len(t, queries, strings.Count(dashboard, `"expr"`))
	for _, query := range queries {
		asked := strings.NewReplacer("$model", ".*", "$__rate_interval", "10m").Replace(query.Str)
		// Nothing here waits in a queue at the moment of a scrape, or fills the disk.
		if regexp.MustCompile("requests_deferred|requests_processing|history_dropped").MatchString(asked) {
			asked = "count(" + asked + ")"
		}
		p.until(t, asked, func() bool {
			if p.answers(t, asked) {
				return true
			}
			work()
			return false
		})
	}
	variable := captures(`^label_values\((\w+), model\)$`, gjson.Get(dashboard, `templating.list.#(name=="model").query`).Str)
	require.JSONEq(t, `["drafts","gauged","m","other"]`, p.get(t, "/api/v1/label/model/values?match[]="+variable[0]).last("data").Raw)

	// The rules' unit tests would pass with a metric that the server does not have.
	for _, series := range captures(`((?:tacho_|llamacpp:)\w+(?:\{.*?\})?)`, readFile(t, inRepository("configs", "prometheus-alerts.yml"))) {
		p.until(t, series, func() bool { return p.answers(t, "count("+series+")") })
	}
	p.until(t, "the alert", func() bool {
		return p.answers(t, `ALERTS{alertname="TachoEngineCrashed", alertstate="firing", model="m"}`)
	})

	// llama-server's names have a colon, which promtool would have us keep for recording rules.
	lint.Stdin = strings.NewReader(strings.ReplaceAll(s.get(t, "/metrics", key...).text, "llamacpp:", "llamacpp_"))
	succeed(t, lint)
}
