package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// statsEngine is the scripted engine with a file "gauged" in its folder. It reports every figure that the dashboard shows.
type statsEngine struct{ scripted }

func (e statsEngine) Info() sdk.Info {
	info := e.scripted.Info()
	info.Context, info.Bandwidth = 1000, sdk.Some[int64](20e9)
	return info
}

func (statsEngine) Stats(context.Context) (sdk.Stats, error) {
	return sdk.Stats{RAM: sdk.Some[int64](250e6)}, nil
}

// Generate repeats its prompt a word at a time. A quarter of the words are cached, and three drafts in four are accepted.
// WAIT blocks as in the scripted engine, and SLOW blocks in the same way halfway through the prefill.
// STALL waits until it is cancelled, and CROWDED reports every kind of wait.
func (e statsEngine) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g, words := sdk.NewGeneration(r, emit), strings.Fields(r.Prompt[0].Text)
	var wait time.Duration
	if slices.Contains(words, "CROWDED") {
		wait = 5 * time.Millisecond
	}
	time.Sleep(wait)
	g.Prepared()
	time.Sleep(3 * wait)
	g.WaitedForPrefix(wait)
	g.Restored(sdk.TierRAM, wait)
	g.Admit(len(words), sdk.Some(len(words)/4), e.Info().Context)
	g.Begin()
	time.Sleep(2 * wait)
	g.WaitedForOthers(wait)
	if g.Progress(len(words) / 2); slices.Contains(words, "SLOW") {
		e.wait(ctx)
	}
	for i, word := range words {
		if word == "WAIT" {
			e.wait(ctx)
		}
		if word == "STALL" {
			<-ctx.Done()
		}
		if ctx.Err() != nil {
			return g.Result()
		}
		if wait > 0 && i > 0 {
			time.Sleep(3 * wait)
			g.WaitedForOthers(wait)
			g.Preempted(wait)
			g.Decoded(3, wait, wait/2)
		}
		g.DraftedFrom(sdk.DraftMTP, i%4 > 0)
		g.DraftSaved(time.Microsecond)
		g.AddText(word + " ")
	}
	g.End()
	return g.Result()
}

func TestDashboardFiles(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, `key "k" { secret = "s" }`)
	for path, kind := range map[string]string{"/": "text/html", "/dashboard/main.js": "text/javascript", "/dashboard/base.css": "text/css"} {
		r := s.get(t, path)
		require.Equal(t, http.StatusOK, r.status, path)
		require.Contains(t, r.header.Get("Content-Type"), kind)
		require.Regexp(t, `^default-src 'none'; script-src 'self';.* frame-ancestors 'none';`, r.header.Get("Content-Security-Policy"))
	}
	for _, path := range []string{"/dashboard/absent.js", "/dashboard/routes.go", "/dashboard/.."} {
		require.Equal(t, http.StatusNotFound, s.get(t, path).status, path)
	}
}

// browser runs the dashboard's tests. Its folder is the source of models on statsEngine.
type browser struct{ chromium, folder string }

func newBrowser(t *testing.T) browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the dashboard is tested in chromium, which is not on PATH")
	}
	b := browser{chromium, t.TempDir()}
	writeFile(t, filepath.Join(b.folder, "gauged"), "")
	return b
}

func (b browser) run(t *testing.T, file string, keyless *server, env ...string) {
	pytest(t, virtualEnv(t, "browser", "requirements-browser.txt"), file, append(env,
		"PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "TACHO_TEST_CHROMIUM="+b.chromium,
		"TACHO_TEST_URL="+keyless.url, "TACHO_TEST_HOLD="+filepath.Join(b.folder, "hold"))...)
}

func thinkingModel(name, source string) string {
	return fmt.Sprintf("model %q {\n engine = \"scripted\"\n source = %q\n reasoning_parser = \"think\"\n}\n", name, source)
}

func TestDashboardInABrowser(t *testing.T) {
	t.Parallel()
	b, aborting := newBrowser(t), t.TempDir()
	writeFile(t, filepath.Join(aborting, "abort"), "")
	const markup = "<img/src=x/onerror=alert(1)>"
	models := thinkingModel("gauged", b.folder) + thinkingModel("plain", t.TempDir()) + thinkingModel("broken", aborting) + thinkingModel(markup, b.folder)
	keyless := serveIn(t, t.TempDir(), models+`memory { ram = "1GB" }`)
	keyed := serveIn(t, t.TempDir(), models+`
key "boss" {
  secret = "clé secrète"
  admin  = true
}
key "<b>team</b>" {
  secret = "team-secret"
  models = ["gauged"]
}`)
	b.run(t, "test_dashboard.py", keyless,
		"TACHO_TEST_KEYED_URL="+keyed.url, fmt.Sprint("TACHO_TEST_KEYED_PID=", keyed.cmd.Process.Pid), "TACHO_TEST_MARKUP="+markup)
}
