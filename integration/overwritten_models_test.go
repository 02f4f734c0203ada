package integration

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// serveOwnConversion serves a tiny model whose GGUF file no other test uses, and returns that file's path.
func serveOwnConversion(t *testing.T) (*server, string) {
	folder := patchedFolder(t, tinyFolder(t, "ggml"), "config.json", object{"rope_theta": 10000 + rand.IntN(1<<20)})
	s := onF16.serveSource(t, folder+":F16", "context=8192", "parallel=1")
	path := loadedGGUF(t, s)
	t.Cleanup(func() { os.Remove(path) })
	return s, path
}

// otherWeights negates some of a GGUF file's weights, which come after the vocabulary.
func otherWeights(file string) string {
	data := []byte(file)
	for i := len(data) - 1; i > len(data)/2; i -= 8 {
		data[i] ^= 0x80
	}
	return string(data)
}

// awaitLogprob asks until the model answers. Until then its engine may only be ending or starting.
func awaitLogprob(t *testing.T, s *server, owner string) float64 {
	var a apiReply
	s.until(t, "an answer", func() bool {
		a = s.post(t, chatRoute, cachedChat(owner))
		if a.last("error.code").Str != "engine_crashed" {
			require.Contains(t, []int{http.StatusOK, http.StatusServiceUnavailable}, a.status, a.text)
		}
		return a.status == http.StatusOK
	})
	return a.last("choices.0.logprobs.content.0.logprob").Num
}

func TestCopyingOverALoadedModel(t *testing.T) {
	t.Parallel()
	reference := onF16.serveSource(t, tinyFolder(t, "ggml")+":F16", "context=256")
	original, ann := readFile(t, loadedGGUF(t, reference)), awaitLogprob(t, reference, "Ann")
	other := otherWeights(original)
	otherAnn := awaitLogprob(t, onGGML.serveSource(t, writeFile(t, filepath.Join(t.TempDir(), "other.gguf"), other), "context=256"), "Ann")
	const tolerance = 0.01
	require.Greater(t, max(ann-otherAnn, otherAnn-ann), 5*tolerance)

	home, path := newCacheHome(t, onGGML), writeFile(t, filepath.Join(t.TempDir(), "model.gguf"), original)
	info, err := os.Stat(path)
	require.NoError(t, err)
	copyOver := func(content string) {
		require.NoError(t, os.Chtimes(writeFile(t, path, content), info.ModTime(), info.ModTime()))
	}
	serve := func() *server {
		cmd := tacho(t, onGGML.args(path, "context=256", "cache.disk=1GB")...)
		cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+home.dir)
		return spawn(t, cmd).stopWithTest(t).listening(t).healthy(t)
	}
	s := serve()
	awaitLogprob(t, s, "Bob")
	copyOver(other)
	require.InDelta(t, otherAnn, awaitLogprob(t, s, "Ann"), tolerance)
	s.await(t, "model.gguf was overwritten while its model was loaded")
	s.stop()
	require.NotEmpty(t, home.files(t))

	copyOver(original)
	s = serve()
	first := s.ok(t, chatRoute, cachedChat("Ann"))
	require.Zero(t, first.count(t, "usage.prompt_tokens_details.cached_tokens"))
	require.InDelta(t, ann, first.last("choices.0.logprobs.content.0.logprob").Num, tolerance)

	if runtime.GOOS == "linux" {
		require.NoError(t, os.Rename(writeFile(t, path+".new", other), path))
		renamed := s.ok(t, chatRoute, cachedChat("Ann").with(object{"cache_prompt": false}))
		require.InDelta(t, ann, renamed.last("choices.0.logprobs.content.0.logprob").Num, tolerance)
	}
}

func TestAWriteEndsARunningRequest(t *testing.T) {
	t.Parallel()
	s, path := serveOwnConversion(t)
	original, ann := readFile(t, path), awaitLogprob(t, s, "Ann")
	for name, write := range map[string]func(*os.File) error{
		"was overwritten": func(f *os.File) error { _, err := f.WriteString(original); return err },
		// A step that is reading the file dies of SIGBUS.
		"was overwritten|engine_crashed": func(f *os.File) error {
			if err := f.Truncate(0); err != nil {
				return err
			}
			_, err := f.WriteString(original)
			return err
		},
	} {
		stream := s.open(t, chatRoute, object{"messages": user("Go on."), "max_tokens": 8000}.with(endlessReply))
		stream.skipTo(t, "content")
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(t, err)
		require.NoError(t, write(file))
		require.NoError(t, file.Close())
		require.Regexp(t, name, stream.rest(t).last("error").Raw)
		require.InDelta(t, ann, awaitLogprob(t, s, "Ann"), 0.01)
	}
}
