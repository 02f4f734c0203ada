package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// cacheHome is a data folder for one test. It shares the engines' runtimes and converted models with the other tests.
type cacheHome struct {
	on  *setup
	dir string
}

func newCacheHome(t *testing.T, on *setup) cacheHome {
	home, plugins := cacheHome{on, t.TempDir()}, inRepository(".cache", "data", "plugins")
	require.NoError(t, os.MkdirAll(plugins, 0o755))
	require.NoError(t, os.Symlink(plugins, filepath.Join(home.dir, "plugins")))
	return home
}

// serve starts a server whose KV cache has room for one of the chats.
func (h cacheHome) serve(t *testing.T, settings ...string) *server {
	cmd := tacho(t, h.on.args(h.on.source(t), append(settings, "context=128", "kv_tokens=128")...)...)
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+h.dir)
	return spawn(t, cmd).stopWithTest(t).listening(t).healthy(t)
}

func (h cacheHome) files(t *testing.T) []string {
	files, err := filepath.Glob(filepath.Join(h.dir, "cache", "*.kv"))
	require.NoError(t, err)
	return files
}

func cachedChat(owner string) object {
	return object{
		"messages":   []object{{"role": "system", "content": owner + " keeps a pantry.\n" + filler(5)}, {"role": "user", "content": "What is there?"}},
		"max_tokens": 1, "temperature": 0, "logprobs": true, "top_logprobs": 1, "explain": true,
	}
}

// requireRestored compares a reply with that of the same request when its prefix was live.
func requireRestored(t *testing.T, tier string, live, got apiReply) {
	t.Helper()
	require.Equal(t, tier, got.last("explain.tier").Str, got.text)
	require.Equal(t, got.count(t, "usage.prompt_tokens")-1, got.count(t, "usage.prompt_tokens_details.cached_tokens"))
	require.Positive(t, got.last("explain.restore_ms").Num)
	requireQueueAddsUp(t, got.events[0])
	const logprob = "choices.0.logprobs.content.0.logprob"
	require.Negative(t, live.last(logprob).Num)
	require.InDelta(t, live.last(logprob).Num, got.last(logprob).Num, 0.02)
}

func askUntilLive(t *testing.T, s *server, request object) apiReply {
	s.ok(t, chatRoute, request)
	live := s.ok(t, chatRoute, request)
	require.Equal(t, "live", live.last("explain.tier").Str)
	return live
}

// onBothEngines runs a test on ggml and on exl, which gets the faster of its two models.
func onBothEngines(t *testing.T, test func(*testing.T, cacheHome)) {
	t.Parallel()
	for _, on := range []*setup{onGGML, onEXL3} {
		t.Run(on.name, func(t *testing.T) {
			t.Parallel()
			test(t, newCacheHome(t, on))
		})
	}
}

func TestAPrefixComesBackFromRAM(t *testing.T) {
	onBothEngines(t, func(t *testing.T, home cacheHome) {
		s := home.serve(t)
		live := askUntilLive(t, s, cachedChat("Ann"))
		s.ok(t, chatRoute, cachedChat("Bob"))
		requireRestored(t, "ram", live, s.ok(t, chatRoute, cachedChat("Ann")))
		s.await(t, `tier=ram`)
		s.stop()
		require.NoDirExists(t, filepath.Join(home.dir, "cache"), "the disk is off by default")
	})
}

func TestAPrefixOutlastsTheServer(t *testing.T) {
	onBothEngines(t, func(t *testing.T, home cacheHome) {
		settings := []string{"cache.disk=1GB", "cache.ram=0"}
		ann, bob := cachedChat("Ann"), cachedChat("Bob").with(object{"cache_salt": "pepper"})
		s := home.serve(t, settings...)
		liveAnn := askUntilLive(t, s, ann)
		s.until(t, "it has written behind", func() bool { return len(home.files(t)) == 1 })
		annsFile, engines := home.files(t)[0], s.engines(t)
		require.NoError(t, s.cmd.Process.Kill())
		awaitGone(t, engines)
		for path, mode := range map[string]os.FileMode{filepath.Dir(annsFile): 0o700, annsFile: 0o600} {
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.Equal(t, mode, info.Mode().Perm())
		}

		s = home.serve(t, settings...)
		requireRestored(t, "disk", liveAnn, s.ok(t, chatRoute, ann))
		liveBob := askUntilLive(t, s, bob)
		s.stop()

		damaged := []byte(readFile(t, annsFile))
		damaged[len(damaged)/2] ^= 1
		writeFile(t, annsFile, string(damaged))
		s = home.serve(t, settings...)
		for _, miss := range []object{ann, bob.with(object{"cache_salt": "cumin"})} {
			require.Zero(t, s.ok(t, chatRoute, miss).count(t, "usage.prompt_tokens_details.cached_tokens"))
		}
		s.await(t, `dropping a file of the prompt cache.*`+filepath.Base(annsFile))
		requireRestored(t, "disk", liveBob, s.ok(t, chatRoute, bob))
	})
}

func TestADiskThatCannotBeWrittenCostsAWarning(t *testing.T) {
	t.Parallel()
	home := newCacheHome(t, onEXL3)
	writeFile(t, filepath.Join(home.dir, "cache"), "not a folder")
	s := home.serve(t, "cache.disk=1GB")
	s.await(t, "the prompt cache cannot write to disk")
	live := askUntilLive(t, s, cachedChat("Ann"))
	s.ok(t, chatRoute, cachedChat("Bob"))
	requireRestored(t, "ram", live, s.ok(t, chatRoute, cachedChat("Ann")))
}
