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

// gauged is the scripted engine with a file "gauged" in its folder. It reports every figure that the dashboard shows.
type gauged struct{ scripted }

func (e gauged) Info() sdk.Info {
	info := e.scripted.Info()
	info.Context = 1000
	return info
}

func (gauged) Stats(context.Context) (sdk.Stats, error) {
	return sdk.Stats{RAM: sdk.Some[int64](250e6)}, nil
}

// Generate repeats its prompt a word at a time. A quarter of the words are cached, and three drafts in four are accepted.
// It obeys WAIT, and SLOW waits likewise halfway through the prefill.
func (e gauged) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g, words := sdk.NewGeneration(r, emit), strings.Fields(r.Prompt[0].Text)
	g.Admit(len(words), sdk.Some(len(words)/4), 0)
	g.Restored(sdk.TierRAM, 0)
	if g.Progress(len(words) / 2); slices.Contains(words, "SLOW") {
		e.wait(ctx)
	}
	for i, word := range words {
		if word == "WAIT" {
			e.wait(ctx)
		}
		if ctx.Err() != nil {
			return g.Result()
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

func TestDashboardInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the dashboard is tested in chromium, which is not on PATH")
	}
	t.Parallel()
	folder, aborting := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(folder, "gauged"), "")
	writeFile(t, filepath.Join(aborting, "abort"), "")
	model := func(name, source string) string {
		return fmt.Sprintf("model %q {\n engine = \"scripted\"\n source = %q\n reasoning_parser = \"think\"\n}\n", name, source)
	}
	// Each server has a history of its own.
	serve := func(hcl string) *server {
		cmd := tacho(t, "serve", "--config", writeConfig(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))
		cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+t.TempDir())
		return spawn(t, cmd).own(t).listening(t)
	}
	const markup = "<img/src=x/onerror=alert(1)>"
	models := model("gauged", folder) + model("plain", t.TempDir()) + model("broken", aborting) + model(markup, folder)
	keyless := serve(models + `memory { ram = "1GB" }`)
	keyed := serve(models + `
key "boss" {
  secret = "clé secrète"
  admin  = true
}
key "<b>team</b>" {
  secret = "team-secret"
  models = ["gauged"]
}`)
	pytest(t, virtualEnv(t, "browser", "requirements-browser.txt"), "test_dashboard.py",
		"PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "TACHO_TEST_CHROMIUM="+chromium,
		"TACHO_TEST_URL="+keyless.url, "TACHO_TEST_KEYED_URL="+keyed.url, fmt.Sprint("TACHO_TEST_KEYED_PID=", keyed.cmd.Process.Pid),
		"TACHO_TEST_HOLD="+filepath.Join(folder, "hold"), "TACHO_TEST_MARKUP="+markup)
}
