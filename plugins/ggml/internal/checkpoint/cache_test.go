package checkpoint_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

// requireOnly checks that the private folder holds these models and no scratch files.
func requireOnly(t *testing.T, private string, paths ...string) {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(private, "models", "*"))
	require.NoError(t, err)
	scratches := filepath.Join(private, "models", ".partial")
	require.ElementsMatch(t, append(paths, scratches), found)
	left, err := os.ReadDir(scratches)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestConversionIsKeptUntilItsSourceChanges(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	first, stages := prepare(t, src, private)
	require.Regexp(t, `^Tiny-Llama-Q8_0-[0-9a-f]{12}\.gguf$`, filepath.Base(first))
	require.Equal(t, []string{"converting to F16", "quantizing to Q8_0"}, stages)

	again, stages := prepare(t, sdk.Source{Path: src.Path, Type: "Q8_0"}, private)
	require.Equal(t, first, again)
	require.Empty(t, stages)

	byType, _ := prepare(t, sdk.Source{Path: src.Path, Type: "Q4_0"}, private)
	require.NoError(t, os.Chtimes(filepath.Join(src.Path, shard2), time.Time{}, time.Unix(1, 0)))
	require.NoError(t, os.Chmod(filepath.Join(src.Path, shard1), 0o400))
	for _, same := range []sdk.Source{src, {Path: newTiny(t).write(t), Revision: "a"}} {
		again, stages = prepare(t, same, private)
		require.Equal(t, first, again)
		require.Empty(t, stages)
	}
	requireOnly(t, private, first, byType)
}

func TestAConversionThatIsCutShortIsMadeAgain(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	path, _ := prepare(t, src, private)
	want := read(t, path)
	require.NoError(t, os.Truncate(path, int64(len(want)/2)))
	again, _ := prepare(t, src, private)
	require.Equal(t, want, read(t, again))
}

// rewrite changes a file in place, and leaves its size and time as they were.
func rewrite(t *testing.T, dir, name, from, to string) {
	path := filepath.Join(dir, name)
	before, err := os.Stat(path)
	require.NoError(t, err)
	content := read(t, path)
	at := strings.LastIndex(content, from)
	require.GreaterOrEqual(t, at, 0, "%s has no %q", name, from)
	require.Len(t, to, len(from))
	put(t, dir, name, content[:at]+to+content[at+len(from):])
	require.NoError(t, os.Chtimes(path, time.Time{}, before.ModTime()))
}

func TestEveryInputIsInTheKey(t *testing.T) {
	for _, revision := range []string{"", "a"} {
		llama, bert, private := newTiny(t).write(t), tinyBERT(t), t.TempDir()
		put(t, llama, "chat_template.jinja", "{{ one }}")
		put(t, llama, "generation_config.json", `{"do_sample": true, "top_k": 11}`)
		for _, c := range [][4]string{
			{llama, shard1, "\x3e", "\x3d"},
			{llama, shard2, "\x3e", "\x3d"},
			{llama, "config.json", `"max_position_embeddings":2`, `"max_position_embeddings":1`},
			{llama, "tokenizer.json", "think", "thonk"},
			{llama, "chat_template.jinja", "one", "two"},
			{llama, "generation_config.json", "11", "12"},
			{bert, "1_Pooling/config.json", `true, "pooling_mode_mean_tokens": false`, `false, "pooling_mode_mean_tokens": true`},
		} {
			src := sdk.Source{Path: c[0], Type: "F16", Revision: revision}
			before, _ := prepare(t, src, private)
			rewrite(t, c[0], c[1], c[2], c[3])
			after, _ := prepare(t, src, private)
			require.True(t, read(t, before) != read(t, after), c[1])
		}
	}
}

func TestASourceThatChangesMeanwhileLeavesNothing(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	original := read(t, filepath.Join(src.Path, shard2))
	_, err := checkpoint.Prepare(t.Context(), src, private, func(stage string) {
		if stage == "converting to F16" {
			rewrite(t, src.Path, shard2, "\x3e", "\x3d")
		} else {
			put(t, src.Path, shard2, original)
		}
	})
	require.ErrorContains(t, err, shard2+": it changed while it was being read")
	requireOnly(t, private)
}

func TestEveryTypeLoads(t *testing.T) {
	c := readReference(t).Tiny[0]
	c.Config["hidden_size"], c.Config["num_hidden_layers"] = 256.0, 1.0 // K types need rows of 256
	src, private := sdk.Source{Path: tinyOf(t, c).write(t)}, t.TempDir()
	exact := testmodel.Logits(t, testmodel.Load(t, toF16(t, src.Path)), []llama.Token{5})
	for _, src.Type = range []string{
		"Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0",
		"IQ4_NL", "IQ4_XS", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K",
	} {
		path, _ := prepare(t, src, private)
		var signal, noise float32
		for i, v := range testmodel.Logits(t, testmodel.Load(t, path), []llama.Token{5}) {
			signal += exact[i] * exact[i]
			noise += (v - exact[i]) * (v - exact[i])
		}
		require.Positive(t, noise, src.Type)
		require.Less(t, noise, signal/2, src.Type)
	}
}

func TestConcurrentCallsConvertOnce(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	var conversions atomic.Int32
	var group errgroup.Group
	paths := make([]string, 4)
	for i := range paths {
		group.Go(func() (err error) {
			paths[i], err = checkpoint.Prepare(t.Context(), src, private, func(stage string) {
				if stage == "converting to F16" {
					conversions.Add(1)
				}
			})
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 1, conversions.Load())
	for _, path := range paths {
		requireOnly(t, private, path)
	}
}

func TestKilledRunIsCleanedUp(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	for range 2 { // by a conversion, then by a call that needs none
		put(t, private, "models/.partial/Q4_0.gguf", "half")
		path, _ := prepare(t, src, private)
		requireOnly(t, private, path)
	}
}

func TestARunningConversionHoldsUpOnlyItsOwnModel(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	var other string
	path, err := checkpoint.Prepare(t.Context(), src, private, func(stage string) {
		if stage == "quantizing to Q8_0" {
			require.ErrorIs(t, cancelAt(t, src, private, "waiting for the same conversion in another process"), context.Canceled)
			other, _ = prepare(t, sdk.Source{Path: src.Path, Type: "Q4_0"}, private)
		}
	})
	require.NoError(t, err)
	requireOnly(t, private, path, other)
}

func cancelAt(t *testing.T, src sdk.Source, private, at string) error {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := checkpoint.Prepare(ctx, src, private, func(stage string) {
		if stage == at {
			cancel()
		}
	})
	return err
}

func TestCancelledConversionLeavesNothing(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	for _, stage := range []string{"converting to F16", "quantizing to Q8_0"} {
		require.ErrorIs(t, cancelAt(t, src, private, stage), context.Canceled)
		requireOnly(t, private)
	}
}

func TestFailedConversionLeavesNothing(t *testing.T) {
	for cause, damage := range map[string]func(dir string){
		"too large for F16": func(dir string) { // the shard ends in a BF16 matrix
			shard := read(t, filepath.Join(dir, shard2))
			put(t, dir, shard2, shard[:len(shard)-2]+"\x00\x7f")
		},
		"outside the model's vocab_size": func(dir string) {
			put(t, dir, "tokenizer.json", `{"pre_tokenizer": {"type": "ByteLevel"},
				"model": {"type": "BPE", "vocab": {"a": 9999999999}, "merges": ["a a"]}}`)
		},
	} {
		src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
		damage(src.Path)
		_, err := checkpoint.Prepare(t.Context(), src, private, func(string) {})
		require.ErrorContains(t, err, src.Path)
		require.ErrorContains(t, err, cause)
		require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
		requireOnly(t, private)
	}
}
