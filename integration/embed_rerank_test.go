package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// scoresByDocument undoes a reply's sorting.
func scoresByDocument(a apiReply) []float64 {
	results := a.last("results").Array()
	scores := make([]float64, len(results))
	for _, result := range results {
		scores[result.Get("index").Int()] = result.Get("relevance_score").Num
	}
	return scores
}

func testRerank(t *testing.T, s *server, r sentenceRecord) {
	body := object{"model": "reranker", "query": r.Query, "documents": r.Documents}
	all := s.ok(t, rerankRoute, body)
	t.Log("scores", scoresByDocument(all), "recorded", r.Scores)
	require.InDeltaSlice(t, r.Scores, scoresByDocument(all), 0.03)
	require.Equal(t, "[1,3,0,4,2]", all.last("results.#.index").Raw)
	require.False(t, all.last("results.0.document").Exists())
	requireEncoderTimings(t, all.last("timings"), all.last("usage.total_tokens").Num)

	documents := []any{object{"text": r.Documents[0]}, r.Documents[2], object{"text": r.Documents[1]}}
	for _, route := range []string{"/rerank", "/v1/reranking"} {
		top := s.ok(t, route, body.with(object{"documents": documents, "top_n": 2, "return_documents": true}))
		require.Equal(t, "[2,0]", top.last("results.#.index").Raw)
		require.Equal(t, []any{r.Documents[1], r.Documents[0]}, top.last("results.#.document.text").Value())
		require.InDelta(t, scoresByDocument(all)[1], top.last("results.0.relevance_score").Num, 0.01)
	}
}

func testEncoderRefusals(t *testing.T, s *server, _ sentenceRecord) {
	const tooLong, unsupported = "context_length_exceeded", "unsupported_parameter"
	embed, rerank := object{"model": "embedder", "input": "tea"}, object{"model": "reranker", "query": "tea", "documents": []string{"jam"}}
	words := func(n int) string { return strings.Repeat("jam ", n) }
	require.Equal(t, 512, s.ok(t, embeddingsRoute, embed.with(object{"input": words(510)})).count(t, "usage.prompt_tokens"))
	for _, c := range []struct {
		route                string
		changes              object
		param, code, message string
	}{
		{embeddingsRoute, object{"input": nil}, "input", "", "is required"},
		{embeddingsRoute, object{"input": ""}, "input", "", "is empty"},
		{embeddingsRoute, object{"input": []any{}}, "input", "", "is empty"},
		{embeddingsRoute, object{"input": []any{"tea", []any{}}}, "input[1]", "", "is empty"},
		{embeddingsRoute, object{"input": []any{"tea", true}}, "input[1]", "", "must be a string"},
		{embeddingsRoute, object{"input": []int{101, 30522}}, "input[0]", "", "outside the vocabulary"},
		{embeddingsRoute, object{"input": slices.Repeat([]string{"tea"}, 2049)}, "input", "", "at most 2048"},
		{embeddingsRoute, object{"input": []string{"tea", words(511)}}, "input[1]", tooLong, "513 tokens > 512"},
		{embeddingsRoute, object{"input": slices.Repeat([]int{5}, 513)}, "input[0]", tooLong, "513 tokens > 512"},
		{embeddingsRoute, object{"input": words(1 << 20)}, "input[0]", tooLong, "bytes > 32768"},
		{embeddingsRoute, object{"input": strings.Repeat("x", 1<<16)}, "input[0]", tooLong, "bytes > 32768"},
		{embeddingsRoute, object{"dimensions": 385}, "dimensions", "", "at most 384"},
		{embeddingsRoute, object{"dimensions": 0}, "dimensions", "", "between"},
		{embeddingsRoute, object{"encoding_format": "int8"}, "encoding_format", "", "float or base64"},
		{embeddingsRoute, object{"model": "chat"}, "model", unsupported, "it generates text"},
		{embeddingsRoute, object{"model": "reranker"}, "model", unsupported, rerankRoute},
		{rerankRoute, object{"model": "embedder"}, "model", unsupported, embeddingsRoute},
		{rerankRoute, object{"query": ""}, "query", "", "is empty"},
		{rerankRoute, object{"documents": []any{}}, "documents", "", "is empty"},
		{rerankRoute, object{"documents": []any{object{"title": "jam"}}}, "documents[0].text", "", "is required"},
		{rerankRoute, object{"query": words(510)}, "query", tooLong, "513 tokens > 512"},
		{rerankRoute, object{"documents": []string{"jam", words(509)}}, "documents[1]", tooLong, "The query counts"},
		{chatRoute, object{"messages": user("tea")}, "model", unsupported, "embedding"},
		{completionsRoute, object{"prompt": "tea"}, "model", unsupported, embeddingsRoute},
	} {
		body := embed
		if c.route == rerankRoute {
			body = rerank
		}
		a := s.post(t, c.route, body.with(c.changes))
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		require.Equal(t, []string{c.param, c.code}, []string{a.last("error.param").Str, a.last("error.code").Str}, a.text)
		require.Contains(t, a.last("error.message").Str, c.message)
		require.NotEqual(t, "ok", s.record(t, "id="+a.requestID())["outcome"])
	}
}

func testEncodersAgreeWithLlamaServer(t *testing.T, s *server, r sentenceRecord) {
	embed, rerank := object{"model": "embedder", "input": r.Texts[0]}, object{"model": "reranker", "query": r.Query, "documents": r.Documents[:2]}
	peerOn := func(repo, flag string) (*server, string) {
		file := inRepository(".cache", "data", "plugins", "ggml", "models", s.await(t, fmt.Sprintf(`loaded: .*/(%s[^/]+\.gguf)`, filepath.Base(repo))))
		port := freePort(t)
		peer := spawn(t, peerTool(t, "llama-server", "-m", file, "--port", port, "-t", "1", flag)).stopWithTest(t)
		peer.url = "http://127.0.0.1:" + port
		return peer.healthy(t), file
	}
	ours, typed := s.ok(t, embeddingsRoute, embed), s.ok(t, rerankRoute, rerank)
	peer, _ := peerOn(embedderRepo, "--embeddings")
	requireSameVector(t, peer.ok(t, embeddingsRoute, embed).vector(0), ours.vector(0))

	// llama-server has no tokens of the second type, so this file's offset to them is 0. Like many, it names no pooling.
	peer, file := peerOn(rerankerRepo, "--reranking")
	const offset = "second_type_offset\x04\x00\x00\x00"
	foreign := strings.NewReplacer(offset+"\x3a\x77", offset+"\x00\x00", "bert.pooling_type", "bert.nothing_type").Replace(readFile(t, file))
	plain := serveConfig(t, cpuModelBlock("reranker", writeFile(t, filepath.Join(t.TempDir(), "foreign.gguf"), foreign)))
	want, got := peer.ok(t, rerankRoute, rerank), plain.ok(t, rerankRoute, rerank)
	t.Log("llama-server", scoresByDocument(want), "the same file", scoresByDocument(got), "with token types", scoresByDocument(typed))
	require.InDeltaSlice(t, scoresByDocument(want), scoresByDocument(got), 0.03)
	require.Equal(t, want.count(t, "usage.prompt_tokens"), got.count(t, "usage.prompt_tokens"))
}
