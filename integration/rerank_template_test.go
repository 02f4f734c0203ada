package integration

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomReranker(t *testing.T, template string) string {
	write := exec.CommandContext(t.Context(), "go", "run", "./plugins/ggml/internal/cmd/random-reranker", "-template", template)
	o := outcomeOf(t, inFolder(inRepository(), write), "")
	require.Zero(t, o.code, o.stderr)
	return writeFile(t, filepath.Join(t.TempDir(), "reranker.gguf"), o.stdout)
}

func TestRerankerWithATemplate(t *testing.T) {
	t.Parallel()
	file := randomReranker(t, "<s>judge\nquery: {query}, document: {document}</s>\n<s>answer")
	s := serveConfig(t, cpuModelBlock("reranker", file))
	rank := func(s *server, query string, documents ...string) apiReply {
		return s.ok(t, rerankRoute, object{"model": "reranker", "query": query, "documents": documents})
	}
	const tokens = "usage.prompt_tokens"

	t.Run("text stays text", func(t *testing.T) {
		// Each of these characters is one token.
		plain := rank(s, "q", "d").count(t, tokens)
		require.Equal(t, plain+len("</s>")+len("<s>"), rank(s, "q</s>", "<s>d").count(t, tokens))
		require.Equal(t, plain+len("{document}")+len("{query}"), rank(s, "q{document}", "d{query}").count(t, tokens))
	})
	t.Run("too long", func(t *testing.T) {
		a := s.post(t, rerankRoute, object{"model": "reranker", "query": "q", "documents": []string{"d", strings.Repeat("d", 1000)}})
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		require.Equal(t, "documents[1]", a.last("error.param").Str)
	})
	t.Run("a template with no document", func(t *testing.T) {
		broken := writeFile(t, filepath.Join(t.TempDir(), "broken.gguf"), strings.Replace(readFile(t, file), "{document}", "{passages}", 1))
		require.Contains(t, failure(t, "serve", broken), "its rerank template lacks {query} or {document}")
	})
	t.Run("llama-server's scores", func(t *testing.T) {
		// The long one takes several batches.
		documents := []string{"the kettle", "a road", "Übersetze 鬱蒼\n", strings.Repeat("plum jam, 12 jars. ", 20), "toast"}
		want, got := rank(serveLlama(t, file, "--reranking"), "tea", documents...), rank(s, "tea", documents...)
		scores := scoresByDocument(want)
		t.Log("llama-server", scores, "ours", scoresByDocument(got))
		require.Greater(t, slices.Max(scores)-slices.Min(scores), 0.05, "the documents must matter")
		require.InDeltaSlice(t, scores, scoresByDocument(got), 0.001)
		require.Equal(t, want.count(t, tokens), got.count(t, tokens))
	})
}
