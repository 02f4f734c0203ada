package integration

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// fakeHub serves org/repo, whose branches hold files by name.
type fakeHub struct {
	url, home string
	// limit is the RateLimit header of a 429 that answers the next request.
	limit atomic.Pointer[string]
}

func newFakeHub(t *testing.T, branches map[string]map[string]string) *fakeHub {
	h, routes := &fakeHub{home: t.TempDir()}, http.NewServeMux()
	reply := func(path string, body any) {
		routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(body) })
	}
	var refs []object
	for branch, files := range branches {
		commit, tree := fmt.Sprintf("%x", sha1.Sum([]byte(branch))), []object{}
		for name, data := range files {
			tree = append(tree, object{"type": "file", "path": name, "size": len(data), "lfs": object{"oid": fmt.Sprintf("%x", sha256.Sum256([]byte(data)))}})
			routes.HandleFunc("/org/repo/resolve/"+commit+"/"+name, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, data) })
		}
		refs = append(refs, object{"name": branch})
		reply("/api/models/org/repo/revision/"+branch, object{"sha": commit})
		reply("/api/models/org/repo/tree/"+commit, tree)
	}
	reply("/api/models/org/repo/refs", object{"branches": refs})
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if limit := h.limit.Swap(nil); limit != nil {
			w.Header().Set("RateLimit", *limit)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(hub.Close)
	h.url = hub.URL
	return h
}

func (h *fakeHub) tacho(t *testing.T, args ...string) *exec.Cmd {
	cmd := tacho(t, args...)
	cmd.Env = append(cmd.Env, "HF_HUB_OFFLINE=0", "HF_ENDPOINT="+h.url, "HF_HOME="+h.home, "HF_HUB_CACHE=", "HF_TOKEN=")
	return cmd
}

func TestDownloads(t *testing.T) {
	t.Parallel()
	o := outcomeOf(t, inFolder(inRepository(), exec.Command("go", "run", "./plugins/ggml/internal/cmd/random-model", "gemma4-dense")), "")
	require.Zero(t, o.code, o.stderr)
	model := o.stdout
	branches := map[string]map[string]string{
		"main":   {"m-UD-Q4_K_XL.gguf": model, "m-Q8_0.gguf": model, "eagle3-m-Q4_K_M.gguf": "draft", "MTP/mtp-m-Q8_0.gguf": model + " "},
		"eagle":  {"eagle3-m-Q4_K_M.gguf": "draft"},
		"flash":  {"m-DFlash-Q8_0.gguf": "draft"},
		"readme": {"README.md": "See the branches."},
		"both":   {"config.json": `{"architectures": ["NewForCausalLM"], "model_type": "new"}`, "model.safetensors": "weights", "m-Q4_0.gguf": model},
	}
	const page = "https://huggingface.co/org/repo"

	t.Run("pull", func(t *testing.T) {
		h := newFakeHub(t, branches)
		for _, c := range [][2]string{
			{"hf.co/org/repo:latest", "m-UD-Q4_K_XL.gguf"},
			{"hf.co/org/repo:q8_0", "m-Q8_0.gguf"},
			{page + "/resolve/main/MTP/mtp-m-Q8_0.gguf?download=true", "mtp-m-Q8_0.gguf"},
			{"org/repo@eagle", "eagle3-m-Q4_K_M.gguf"},
			{"org/repo@flash", "m-DFlash-Q8_0.gguf"},
			{page, "m-UD-Q4_K_XL.gguf"},
		} {
			require.Equal(t, c[1]+"\n", filepath.Base(succeed(t, h.tacho(t, "pull", c[0]))))
		}
		require.Contains(t, exitWith(t, 1, h.tacho(t, "pull", page+"/tree/readme")), "the other branches are both, eagle, flash, main")
		require.Contains(t, exitWith(t, 1, h.tacho(t, "serve", "org/repo@both")), "try org/repo@both:m-Q4_0.gguf")
		quantize := h.tacho(t, "quantize", page+"/blob/both/m-Q4_0.gguf", "--bits", "4", "--out", t.TempDir())
		require.Contains(t, exitWith(t, 1, quantize), "already quantized")
	})
	t.Run("serve, through a rate limit", func(t *testing.T) {
		h := newFakeHub(t, branches)
		h.limit.Store(new(`"api";r=0;t=1`))
		cmd := h.tacho(t, "serve", page+"?show_file_info=m-Q8_0.gguf", "--set", "context=256", "--set", "options.threads=1",
			"--set", "draft.source=hf.co/org/repo:MTP/mtp-m-Q8_0.gguf")
		s := spawn(t, cmd).stopWithTest(t).listening(t)
		s.await(t, `the hub limits the rate of requests.* wait=1s`)
		a := s.ok(t, completionsRoute, object{"prompt": []int{5, 6, 7}, "max_tokens": 2, "ignore_eos": true})
		require.Equal(t, "org/repo:m-Q8_0.gguf", a.last("model").Str)
		s.await(t, `loaded: .*/m-Q8_0.gguf`)
		s.await(t, `loaded: .*/MTP/mtp-m-Q8_0.gguf`)
	})
	t.Run("a model brings its head", func(t *testing.T) {
		for setting, want := range map[string]int{"draft.ngram=false": 1, "draft.mtp=false": 0, "draft.source=org/repo:Q8_0": 0} {
			h := newFakeHub(t, branches)
			heads := func() []string {
				found, _ := filepath.Glob(filepath.Join(h.home, "hub/*/snapshots/*/MTP/*"))
				return found
			}
			cmd := h.tacho(t, "serve", "org/repo", "--set", "context=256", "--set", "options.threads=1", "--set", setting)
			spawn(t, cmd).stopWithTest(t).listening(t).healthy(t).stop()
			require.Len(t, heads(), want, setting)
			succeed(t, h.tacho(t, "pull", "org/repo"))
			require.Len(t, heads(), 1)
		}
	})
	t.Run("a signal ends the wait", func(t *testing.T) {
		h := newFakeHub(t, branches)
		for _, command := range []string{"serve", "pull"} {
			h.limit.Store(new(`"api";r=0;t=600`))
			cmd := h.tacho(t, command, "org/repo")
			s := spawn(t, cmd).stopWithTest(t)
			s.await(t, `wait=10m0s`)
			require.NoError(t, cmd.Process.Signal(os.Interrupt))
			select {
			case <-s.exited:
			case <-time.After(waitLimit):
				t.Fatal(command, "still waits")
			}
		}
	})
	t.Run("llama-server's words", func(t *testing.T) {
		h := newFakeHub(t, branches)
		typed := `serve -hf org/repo:Q8_0 -c 256 -t 1 -np 2 -b 256 -ub 128 -ngl 99 --jinja -fa off -cmoe -ctk f16 -ot [f]fn_up=CPU -ot ffn_down=CPU ` +
			`--temp 0 --top-k 20 --top-p 0.9 --min-p 0 --name mine`
		s := spawn(t, h.tacho(t, strings.Fields(typed)...)).stopWithTest(t).listening(t)
		s.await(t, `tacho serve org/repo:Q8_0 --set context=256 `)
		s.await(t, `ready: .*model=mine.* context=256 parallel=2`)
		s.ok(t, completionsRoute, object{"model": "mine", "prompt": []int{5, 6, 7}, "max_tokens": 2})
		require.Contains(t, failure(t, "serve", "-m", "./m.gguf", "--api-key", "k"), "tacho serve ./m.gguf\n\nThat leaves out --api-key")
	})
}
