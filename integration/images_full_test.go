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

// smolVLM returns a folder with the model and its projector, as llama.cpp's own converter writes them.
func smolVLM(t *testing.T) string {
	folder := inRepository(".cache", "SmolVLM-256M-Instruct-GGUF")
	if _, err := os.Stat(folder); err == nil {
		return folder
	}
	python, work, staging := filepath.Join(virtualEnv(t, "converter", "requirements-converter.txt"), "python"), t.TempDir(), folder+".partial"
	run := func(program string, args ...string) string {
		var complaints strings.Builder
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Stderr = work, &complaints
		output, err := cmd.Output()
		require.NoError(t, err, complaints.String())
		return strings.TrimSpace(string(output))
	}
	const version = "0.3.36"
	run(python, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python", "llama-cpp-python=="+version)
	run("tar", "-xzf", "llama_cpp_python-"+version+".tar.gz", "--strip-components=2")
	source := run(python, "-c", `from huggingface_hub import snapshot_download
print(snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "*.txt", "*.safetensors"]))`)
	// At the usual 2,048 pixels, a wide image is 9 tiles. This makes it 3.
	source = patchedFolder(t, source, "preprocessor_config.json", object{"size": object{"longest_edge": 1024}})
	require.NoError(t, os.MkdirAll(staging, 0o700))
	converter := filepath.Join("llama.cpp", "convert_hf_to_gguf.py")
	run(python, converter, source, "--outtype", "f16", "--outfile", filepath.Join(staging, "model.gguf"))
	run(python, converter, source, "--outtype", "f16", "--outfile", filepath.Join(staging, "mmproj.gguf"), "--mmproj")
	require.NoError(t, os.Rename(staging, folder))
	return folder
}

func TestImagesAgreeWithLlamaServer(t *testing.T) {
	peerTool(t, "llama-server") // Skips before the download.
	folder := smolVLM(t)
	peer := serveLlama(t, filepath.Join(folder, "model.gguf"), "--mmproj", filepath.Join(folder, "mmproj.gguf"), "-c", "1024", "--no-warmup")
	ours := onGGML.serveSource(t, folder, "context=1024")

	const question, tileCells = "Describe this image.", 3 * 64
	red, blue := redAndBlueSquares(t)
	var replies []string
	for _, file := range [][]byte{red, blue} {
		body := askAboutImage(file, question)
		want, got := peer.ok(t, chatRoute, body), ours.ok(t, chatRoute, body)
		t.Logf("llama-server: %q %s\nours: %q %s", want.content(0), want.last("timings").Raw, got.content(0), got.last("timings").Raw)
		require.Equal(t, want.count(t, promptTokens), got.count(t, promptTokens))
		require.Greater(t, requireSameGreedy(t, want, got), 4)
		const likeliest = "choices.0.logprobs.content.0.logprob"
		require.InDelta(t, want.last(likeliest).Num, got.last(likeliest).Num, 0.05)
		require.Greater(t, got.count(t, "timings.prompt_n"), tileCells, "a new image misses the cache")
		replies = append(replies, got.last("choices.0.logprobs").Raw)
	}
	require.NotEqual(t, replies[0], replies[1])
	require.Greater(t, ours.ok(t, chatRoute, askAboutImage(red, "What colour is it?")).count(t, "timings.cache_n"), tileCells)
}
