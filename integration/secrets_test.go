package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoChildGetsTheSecretOfAKey(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	seen := filepath.Join(folder, "seen")
	hcl := fmt.Sprintf(`
		key "ops" {
			secret = env("OPS_KEY")
			admin  = true
		}
		engine "spy" { command = ["sh", "-c", "env >>$0; exec $1", %[1]q, %[2]q] }
		model "own" {
			engine = "spy"
			source = %[3]q
		}
		model "started" {
			engine = "upstream"
			options { command = ["sh", "-c", "env >>$0; echo from the command >>$0", %[1]q, "{port}"] }
		}`, seen, self, folder)
	cmd := tacho(t, "serve", "--config", writeConfig(t, filepath.Join(folder, "tacho.hcl"), hcl))
	cmd.Env = append(cmd.Env, "OPS_KEY=ops-hush", "TACHO_KEY__GUEST__SECRET=guest-hush", "TACHO_API_KEY=ops-hush", "HARMLESS=passed on")
	s := spawn(t, cmd).stopWithTest(t).listening(t)
	require.Contains(t, s.reload(t, hcl), "reloaded the config", "the server itself still has them")
	s.ok(t, chatRoute, askModel("own", "a"), "X-Api-Key", "ops-hush")
	require.Equal(t, http.StatusServiceUnavailable, s.post(t, chatRoute, askModel("started", "a"), "X-Api-Key", "guest-hush").status)
	require.Contains(t, readFile(t, seen), "from the command")
	require.Contains(t, readFile(t, seen), "HARMLESS=passed on")
	require.NotContains(t, readFile(t, seen), "-hush")
}

func TestOnlyAnAdminIsToldTheDetailsOfAFault(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	url, _ := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Traceback in /srv/private/serve.py", http.StatusInternalServerError)
	})
	s := serveConfig(t, scriptedModel(t)+fmt.Sprintf(`
		key "guest" { secret = "guest" }
		key "ops" {
			secret = "ops"
			admin  = true
		}
		model "missing" { source = "%s/private.gguf" }
		model "started" {
			engine = "upstream"
			options { command = ["sh", "-c", "echo private words", "{port}"] }
		}
		model "failing" {
			engine = "upstream"
			options { urls = [%q] }
		}`, folder, url))
	for model, want := range map[string]struct{ cause, detail string }{
		"missing": {"its files cannot be found", folder}, "started": {"could not load", "private words"},
		"failing": {"failed on this request", "/srv/private"}, "m": {"failed on this request", "the beads fell off"},
	} {
		for _, route := range []string{chatRoute, messagesRoute, responsesRoute, "/tokenize"} {
			if route == "/tokenize" && want.cause == "failed on this request" {
				continue
			}
			// The scripted engine fails inside a stream that has begun.
			body := askModel(model, "a FAIL").with(object{"input": "a FAIL", "content": "a", "max_tokens": 9, "stream": true})
			told := s.post(t, route, body, "X-Api-Key", "guest")
			require.Contains(t, told.text, want.cause)
			require.Contains(t, told.text, "request id "+told.requestID())
			require.NotContains(t, told.text, want.detail)
			s.await(t, "id="+told.requestID()+".*"+regexp.QuoteMeta(want.detail))
			require.Contains(t, s.post(t, route, body, "X-Api-Key", "ops").text, want.detail)
		}
	}
}
