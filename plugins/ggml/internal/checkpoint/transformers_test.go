package checkpoint_test

import (
	"math"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

// recording is what testdata/reference.py recorded from transformers, in F32.
type recording struct {
	Texts     []string
	Real      []prediction // one for each text
	Tiny      []tinyCase
	Pipelines []struct {
		Name  string
		Pre   object
		Whole bool
		IDs   [][]llama.Token
	}
}

type prediction struct {
	IDs    []llama.Token
	Logits map[int]float64
}

type tinyCase struct {
	Name, DType string
	Config      object
	prediction
}

func readReference(t testing.TB) (r recording) {
	readJSON(t, "testdata/reference.json", &r)
	return r
}

func (p prediction) check(t *testing.T, model llama.Model, tolerance float64) {
	t.Helper()
	require.NotEmpty(t, p.Logits)
	got := testmodel.Logits(t, model, p.IDs)
	var worst float64
	for id, want := range p.Logits {
		worst = max(worst, math.Abs(float64(got[id])-want))
	}
	t.Logf("logits differ by at most %.4f", worst)
	require.Less(t, worst, tolerance)
}

func TestRealModelMatchesTransformers(t *testing.T) {
	model := testmodel.Load(t, testmodel.Real(t, "F16"))
	r := readReference(t)
	for i, text := range r.Texts {
		require.Equal(t, r.Real[i].IDs, llama.Tokenize(llama.ModelGetVocab(model), text, true, true), "%q", text)
		r.Real[i].check(t, model, 0.1)
	}
}

func TestTinyModelsMatchTransformers(t *testing.T) {
	for _, c := range readReference(t).Tiny {
		t.Run(c.Name, func(t *testing.T) {
			c.check(t, testmodel.Load(t, toF16(t, tinyOf(t, c).write(t))), 0.01)
		})
	}
}

func TestPreTokenizersMatchTransformers(t *testing.T) {
	r := readReference(t)
	for _, p := range r.Pipelines {
		t.Run(p.Name, func(t *testing.T) {
			m := newTiny(t)
			m.tokenizer["pre_tokenizer"] = p.Pre
			m.tokenizer["model"].(object)["ignore_merges"] = p.Whole
			vocab := llama.ModelGetVocab(testmodel.Load(t, toF16(t, m.write(t))))
			for i, text := range r.Texts {
				if p.Name == "tekken" && strings.Contains(text, "\u0301") {
					continue // libllama's rule cuts a word at a combining mark, so the engine uses package tokenizer's
				}
				require.Equal(t, p.IDs[i], llama.Tokenize(vocab, text, true, true), "%q", text)
			}
		})
	}
}

func TestSpecialTokensReachLibllama(t *testing.T) {
	dir := newTiny(t).write(t)
	put(t, dir, "tokenizer_config.json", `{"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "add_bos_token": true}`)
	put(t, dir, "generation_config.json", `{"eos_token_id": [40, 2, 41]}`)
	vocab := llama.ModelGetVocab(testmodel.Load(t, toF16(t, dir)))

	require.Equal(t, []llama.Token{1}, llama.Tokenize(vocab, "", true, false))
	require.EqualValues(t, 2, llama.VocabEOS(vocab))
	for id, ends := range map[llama.Token]bool{1: false, 2: true, 11: false, 40: true, 41: true} {
		require.Equal(t, ends, llama.VocabIsEOG(vocab, id), "token %d", id)
	}
	// In plain text, only the added tokens that are not special are matched.
	require.Len(t, llama.Tokenize(vocab, "<think>", false, false), 1)
	require.Greater(t, len(llama.Tokenize(vocab, "<|im_start|>", false, false)), 1)

	put(t, dir, "tokenizer_config.json", `{"eos_token": "<think>"}`)
	vocab = llama.ModelGetVocab(testmodel.Load(t, toF16(t, dir)))
	require.NotContains(t, llama.Tokenize(vocab, "<think>", false, false), llama.VocabEOS(vocab), "text never ends a turn")
}
