//go:build full

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestOllamaTakesTheSameFilesFromTheMockRegistry checks both the mock and Tacho's store against the real program.
func TestOllamaTakesTheSameFilesFromTheMockRegistry(t *testing.T) {
	t.Parallel()
	d, program, home, host := newDisk(t, nil, ""), ollamaProgram(t), t.TempDir(), "127.0.0.1:"+freePort(t)
	d.registry.push("library/tiny/manifests/1b", "model", randomGGUF(t), "system", "Be brief.", "params", `{"num_ctx": 128}`)
	ollama := func(host string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = append(append(os.Environ(), d.registry.variables()...),
			"HOME="+home, "OLLAMA_MODELS="+filepath.Join(home, "models"), "OLLAMA_HOST="+host, "OLLAMA_NO_CLOUD=1")
		return cmd
	}
	spawn(t, ollama(host, "serve")).stopWithTest(t).await(t, "Listening on")
	registry := strings.TrimPrefix(d.registry.plain.URL, "http://")
	succeed(t, ollama(host, "pull", "--insecure", registry+"/library/tiny:1b"))
	require.Contains(t, succeed(t, ollama(host, "show", "--system", registry+"/library/tiny:1b")), "Be brief.")

	s := d.serve(t)
	require.Contains(t, succeed(t, ollama(s.url, "pull", "tiny:1b")), "success")
	s.completes(t, "tiny:1b")
	theirs, ours := filepath.Join(home, "models"), filepath.Join(d.data, "pulled")
	require.Len(t, filesIn(t, filepath.Join(ours, "blobs")), 4)
	require.Equal(t, filesIn(t, filepath.Join(theirs, "blobs")), filesIn(t, filepath.Join(ours, "blobs")))
	require.JSONEq(t, readFile(t, filepath.Join(theirs, "manifests", registry, "library", "tiny", "1b")),
		readFile(t, filepath.Join(ours, "manifests", "registry.ollama.ai", "library", "tiny", "1b")))
}

func TestRmLeavesTheCacheValidForHuggingFaceHub(t *testing.T) {
	t.Parallel()
	model := randomGGUF(t)
	d := newDisk(t, map[string]string{"m-Q8_0.gguf": model, "m-Q4_0.gguf": model + "4", "m-Q2_K.gguf": model + "2"}, "")
	bin := virtualEnv(t, "plugin", filepath.Join("..", "..", "plugins", "python", "requirements.txt"))
	scan := func() string {
		return strings.TrimSpace(succeed(t, exec.Command(filepath.Join(bin, "python"), "-c", `
import sys, huggingface_hub
cache = huggingface_hub.scan_cache_dir(sys.argv[1])
assert not cache.warnings, cache.warnings
print(*sorted(f.file_name for repo in cache.repos for revision in repo.revisions for f in revision.files))`, filepath.Join(d.home, "hub"))))
	}
	pull := func(typ string) string { return strings.TrimSpace(succeed(t, d.tacho(t, "pull", "org/repo:"+typ))) }
	eight := pull("Q8_0")
	pull("Q4_0")
	pull("Q2_K")
	require.Contains(t, d.rm(t, 1, "org/repo"), "it could mean any of")
	d.rm(t, 0, "org/repo:Q2_K")
	require.Equal(t, "m-Q4_0.gguf m-Q8_0.gguf", scan())

	// Another program's snapshot shares a blob.
	theirs := filepath.Join(filepath.Dir(filepath.Dir(eight)), strings.Repeat("a", 40), "theirs.gguf")
	target, err := os.Readlink(eight)
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Dir(theirs), 0o755))
	require.NoError(t, os.Symlink(target, theirs))
	said := d.rm(t, 0, "org/repo:Q4_0", "org/repo:Q4_0")
	require.Equal(t, 1, strings.Count(said, "removed"), said)
	said = d.rm(t, 1, "org/repo:Q8_0")
	require.Contains(t, said, "theirs.gguf links to it")
	require.Equal(t, "theirs.gguf", scan())

	_, advice, _ := strings.Cut(said, "run: hf ")
	advice, _, _ = strings.Cut(advice, "\n")
	hf := exec.Command(filepath.Join(bin, "hf"), append(strings.Fields(advice), "--yes")...)
	hf.Env = append(os.Environ(), "HF_HOME="+d.home, "HF_HUB_CACHE="+filepath.Join(d.home, "hub"), "HF_HUB_OFFLINE=1")
	succeed(t, hf)
	require.Empty(t, scan())
	pull("Q8_0")
	d.rm(t, 0, "org/repo")
	require.Empty(t, scan())
}

// randomCheckpoint has the files of a tiny safetensors model.
func randomCheckpoint(t *testing.T) map[string]string {
	folder, files := filepath.Join(t.TempDir(), "tiny"), map[string]string{}
	shape := object{"num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
	randomModel(t, folder, shape, "-plain", "F16")
	for name := range filesIn(t, folder) {
		files[name] = readFile(t, filepath.Join(folder, name))
	}
	return files
}

func TestConversionsAreListedAndRemoved(t *testing.T) {
	t.Parallel()
	files := randomCheckpoint(t)
	d := newDisk(t, files, `
		model "hub" { source = "org/repo" }
		model "small" { source = "org/repo:Q4_0" }`)
	conversions := func() []string {
		found, _ := filepath.Glob(filepath.Join(d.data, "plugins", "ggml", "models", "*.gguf"))
		return found
	}
	for name, data := range files {
		writeFile(t, d.stopWithTest("models", "mine", name), data)
		writeFile(t, d.stopWithTest("models", "brief", name), data)
	}
	before, s := filesIn(t, d.stopWithTest("models", "mine")), d.serve(t)
	for _, name := range []string{"hub", "small", "mine", "brief"} {
		s.completes(t, name)
	}
	require.Len(t, conversions(), 4)
	require.Regexp(t, `(?m)^repo-Q4_0-\w+.gguf +conversion +\S+ [kM]B +\S+ [kM]B +org/repo$`, d.list(t))

	require.Regexp(t, `^removed the conversion mine-Q8_0-\w+.gguf \(.*\)\nkept .*/mine: Tacho removes only`, d.rm(t, 0, "mine"))
	require.Equal(t, before, filesIn(t, d.stopWithTest("models", "mine")))
	said := d.rm(t, 0, "hub")
	require.Regexp(t, `kept org/repo model.safetensors \(.*\): org/repo:Q4_0 uses it`, said)
	require.NotContains(t, said, "repo-Q4_0")
	require.Contains(t, d.rm(t, 1, "hub"), "it was downloaded as org/repo:Q4_0")
	require.Len(t, conversions(), 2)
	require.Contains(t, d.rm(t, 0, "small"), "removed org/repo model.safetensors")
	require.NoDirExists(t, filepath.Join(d.home, "hub", "models--org--repo"))
	for _, name := range []string{"mine", "small"} {
		s.completes(t, name) // from the files that it has open
		s.awaitCount(t, "ready: model="+name+" ", 1)
	}

	// A second server shares the data_dir, and leaves a conversion for as long as the first has it loaded.
	brief := conversions()
	require.Len(t, brief, 1)
	s.stop()
	first := spawn(t, d.tacho(t, "serve", d.stopWithTest("models", "brief"), "--set", "context=256")).stopWithTest(t).listening(t).healthy(t)
	require.NoError(t, os.RemoveAll(d.stopWithTest("models", "brief")))
	require.Contains(t, d.list(t), "its source was deleted, so the next load removes it")
	s = d.serve(t)
	s.completes(t, "mine")
	require.FileExists(t, brief[0])
	first.stop()
	s.ok(t, "/admin/models/unload", object{"model": "mine"})
	s.completes(t, "mine")
	s.await(t, `removed a conversion: .*cause="its source was deleted".*file=brief-Q8_0`)
	require.NoFileExists(t, brief[0])
}

func TestAConversionThatIsASourceOutlivesItsCheckpoint(t *testing.T) {
	t.Parallel()
	d, names := newDisk(t, nil, ""), []string{"named", "linked", "lost"}
	writeFile(t, d.stopWithTest("models", "other.gguf"), randomGGUF(t))
	for file, data := range randomCheckpoint(t) {
		for _, name := range names {
			writeFile(t, d.stopWithTest("models", name, file), data)
		}
	}
	s, made := d.serve(t), map[string]string{}
	for _, name := range names {
		s.completes(t, name)
		found, _ := filepath.Glob(filepath.Join(d.data, "plugins", "ggml", "models", name+"-*.gguf"))
		require.Len(t, found, 1)
		made[name] = found[0]
	}
	s.stop()
	for _, name := range names {
		require.NoError(t, os.RemoveAll(d.stopWithTest("models", name)))
	}
	writeFile(t, d.config, readFile(t, d.config)+"\nmodel \"named\" { source = \""+made["named"]+"\" }\n")
	s = d.serve(t)
	linkTo(t, made["linked"], d.stopWithTest("models", "linked.gguf"))
	s.until(t, "the link is found", func() bool { return s.entry(t, "/admin/models", "linked").Exists() })
	s.completes(t, "other")
	s.await(t, `removed a conversion: .*file=lost-`)
	s.completes(t, "named")
	s.completes(t, "linked")
	require.Contains(t, d.rm(t, 1, "named"), "name the conversion")
	d.rm(t, 0, filepath.Base(made["named"]))
	require.NoFileExists(t, made["named"])
}
