package engine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// overwrite changes the signs of a random model's last weights in place, and leaves its size and time as they were.
func overwrite(t *testing.T, path string) {
	info, err := os.Stat(path)
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := len(data) - 1; i > len(data)-4096; i -= 4 {
		data[i] ^= 0x80
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.Write(data)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

// truncated cuts a file inside its last tensor.
func truncated(t *testing.T, path string) string {
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(path, info.Size()-100))
	return path
}

func TestAnOverwrittenModelComputesNothing(t *testing.T) {
	for way, write := range map[string]func(*testing.T, string){
		"in place": overwrite,
		"emptied":  func(t *testing.T, path string) { require.NoError(t, os.Truncate(path, 0)) },
	} {
		whole, parts, draft := testmodel.Llama(t), testmodel.SplitLlama(t), testmodel.Llama(t)
		encoder := testmodel.Qwen3Embedding(t, llama.PoolingTypeLast)
		for name, c := range map[string]struct{ source, draft, written string }{
			"a model": {whole, "", whole}, "a part": {parts[0], "", parts[1]}, "a draft": {testmodel.Llama(t), draft, draft}, "an encoder": {encoder, "", encoder},
		} {
			t.Run(name+" "+way, func(t *testing.T) {
				lost := make(chan error, 1)
				defer func(before func(error)) { onOverwrite = before }(onOverwrite)
				onOverwrite = func(err error) { lost <- err }
				b, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: c.source}, Context: 256, Draft: sdk.Draft{Source: sdk.Source{Path: c.draft}}})
				require.NoError(t, err)
				write(t, c.written)
				if embedder, ok := b.(sdk.Embedder); ok {
					_, err = embedder.Embed(t.Context(), &sdk.EmbedRequest{Inputs: []sdk.Part{{Text: "tea"}}})
				} else if r := generate(t, b, 20, sdk.Prompt{{Tokens: tokens(1, 20)}}); c.draft == "" {
					require.Empty(t, r.tokens)
					err = r.err
				} else {
					// The model itself is sound, and goes on until the engine ends.
					require.Less(t, farthest(t, c.source, tokens(1, 20), r), tolerance)
					err = <-lost
				}
				require.EqualError(t, err, filepath.Base(c.written)+" was overwritten while its model was loaded")
				require.Equal(t, sdk.Unavailable, sdk.AsError(err).Kind)
			})
		}
	}
}

func TestAStepDuringAWriteGivesNothing(t *testing.T) {
	path := testmodel.Llama(t)
	watch, err := native.NewWatch([]string{path}, onOverwrite)
	require.NoError(t, err)
	defer watch.Close()
	result, err := withFileCheck(watch, func() (string, error) { overwrite(t, path); return "mixed", nil })
	require.ErrorContains(t, err, "was overwritten")
	require.Empty(t, result)
}

// These are read into memory.
func TestOverwrittenAddOnsStayAsTheyWere(t *testing.T) {
	adapter, prompt := testmodel.Adapter(t, 0), tokens(1, 40)
	b, err := openSpec(t, adapterSpec(testmodel.Llama(t), adapter))
	require.NoError(t, err)
	overwrite(t, adapter)
	r := generate(t, b, 4, sdk.Prompt{{Tokens: prompt}}, sdk.Adapter{Scale: 1})
	require.Less(t, farthest(t, testmodel.Llama(t, 1), prompt, r), tolerance)

	model, projector := testmodel.SmolVLM(t)
	b, err = openSpec(t, visionSpec(model, projector))
	require.NoError(t, err)
	overwrite(t, projector)
	_, original := testmodel.SmolVLM(t)
	picture := sdk.Prompt{{Text: "see"}, {Image: testmodel.Noise(t, 1, 64, 40)}, {Text: "it"}}
	requireAsLibmtmd(t, testmodel.Load(t, model), original, picture, generate(t, b, 2, picture))
}

// onLog lets a test act in the middle of a load.
type onLog func()

func (f onLog) Write(line []byte) (int, error) { f(); return len(line), nil }

func TestAWriteDuringTheLoadFailsIt(t *testing.T) {
	for _, name := range []string{"model", "projector", "adapter", "draft"} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"adapter": testmodel.Adapter(t, 0)}
			files["model"], files["projector"] = testmodel.SmolVLM(t)
			files["draft"], _ = testmodel.SmolVLM(t)
			spec := visionSpec(files["model"], files["projector"])
			spec.Options["adapters"], spec.Draft.Source.Path = []string{files["adapter"]}, files["draft"]
			plugin, r := Plugin(), openRequest(t, spec)
			require.NoError(t, plugin.Prepare(t.Context(), r))
			defer hclog.SetDefault(hclog.SetDefault(hclog.New(&hclog.LoggerOptions{Output: onLog(func() { overwrite(t, files[name]) })})))
			_, err := openWith(t, plugin, r)
			require.EqualError(t, err, files[name]+": it changed while the model was loading")
		})
	}
}

func TestAModelReplacedAfterPrepareIsTheNewOne(t *testing.T) {
	path := testmodel.Gemma3(t)
	plugin, r := Plugin(), openRequest(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Context: 256})
	require.NoError(t, plugin.Prepare(t.Context(), r))
	require.NoError(t, os.Rename(testmodel.Llama(t), path))
	b, err := openWith(t, plugin, r)
	require.NoError(t, err)
	checker{t, b, testmodel.Load(t, testmodel.Llama(t))}.ask(tokens(1, 40), 2)
}
