package integration

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/x448/float16"
)

const (
	embeddingsRoute = "/v1/embeddings"
	rerankRoute     = "/v1/rerank"
	embedderRepo    = "sentence-transformers/all-MiniLM-L6-v2"
	rerankerRepo    = "cross-encoder/ms-marco-MiniLM-L6-v2"
)

// sentenceRecord is what testdata/embeddings.py recorded.
type sentenceRecord struct {
	Texts       []string
	IDs         [][]int
	HalfVectors [][]byte `json:"half_vectors"`
	Query       string
	Documents   []string
	Scores      []float64
}

func readSentenceRecord(t *testing.T) (r sentenceRecord) {
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "testdata/embeddings.json")), &r))
	return r
}

// serveEncoders serves the models "embedder" and "reranker" by their repositories' names, and "chat".
func serveEncoders(t *testing.T) *server {
	pulled(t, embedderRepo)
	pulled(t, rerankerRepo)
	return serveConfig(t, cpuModelBlock("embedder", embedderRepo)+cpuModelBlock("reranker", rerankerRepo)+cpuModelBlock("chat", modelFolder(t), "context = 64"))
}

func cpuModelBlock(name, source string, keys ...string) string {
	return fmt.Sprintf("model %q {\nsource = %q\ndevices = [\"cpu\"]\noptions { threads = 1 }\n%s\n}\n", name, source, strings.Join(keys, "\n"))
}

func floatsOf(list gjson.Result) (values []float64) {
	for _, x := range list.Array() {
		values = append(values, x.Num)
	}
	return values
}

func (a apiReply) vector(i int) []float64 {
	return floatsOf(a.last(fmt.Sprintf("data.%d.embedding", i)))
}

func dotProduct(t *testing.T, a, b []float64) (sum float64) {
	require.Len(t, a, len(b))
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// requireSameVector requires a unit vector whose cosine similarity with the other is almost 1.
func requireSameVector(t *testing.T, want, got []float64) {
	t.Helper()
	require.InDelta(t, 1, dotProduct(t, got, got), 1e-5)
	cosine := dotProduct(t, want, got) / math.Sqrt(dotProduct(t, want, want)*dotProduct(t, got, got))
	t.Logf("1 - cosine = %.1e", 1-cosine)
	require.Greater(t, cosine, 0.9999)
}

func requireEncoderTimings(t *testing.T, timings gjson.Result, tokens float64) {
	t.Helper()
	require.Equal(t, []any{tokens, 0.0, 0.0, 0.0, 0.0}, timings.Get("[prompt_n,cache_n,predicted_n,predicted_ms,predicted_per_second]").Value())
	require.Positive(t, timings.Get("queue_ms").Num)
	require.InEpsilon(t, 1000*tokens/timings.Get("prompt_ms").Num, timings.Get("prompt_per_second").Num, 1e-6)
}

func TestEncoders(t *testing.T) {
	t.Parallel()
	s, record := serveEncoders(t), readSentenceRecord(t)
	for _, card := range s.get(t, "/v1/models").last(`data.#(id!="chat")#`).Array() {
		require.Equal(t, []any{"unloaded", "ggml", 512.0}, card.Get("[status,engine,context_length]").Value())
	}
	for name, test := range map[string]func(*testing.T, *server, sentenceRecord){
		"vectors": testVectors, "neighbours": testVectorsIgnoreNeighbours, "dimensions": testDimensions, "fairness": testEmbeddingFairness,
		"rerank": testRerank, "truncation": testEncoderTruncation, "refusals": testEncoderRefusals, "llama-server": testEncodersAgreeWithLlamaServer,
	} {
		t.Run(name, func(t *testing.T) { test(t, s, record) })
	}
}

func testVectors(t *testing.T, s *server, r sentenceRecord) {
	const counter = `llamacpp:prompt_tokens_total{model="embedder"}`
	before := s.metric(t, counter)
	reply, err := openaiClient(s).Embeddings.New(t.Context(), openai.EmbeddingNewParams{
		Model: "embedder", Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: r.Texts},
	})
	require.NoError(t, err)
	tokens := int64(len(slices.Concat(r.IDs...)))
	require.Equal(t, []int64{tokens, tokens}, []int64{reply.Usage.PromptTokens, reply.Usage.TotalTokens})
	requireEncoderTimings(t, gjson.Parse(reply.JSON.ExtraFields["timings"].Raw()), float64(tokens))
	require.InDelta(t, tokens, s.metric(t, counter)-before, 0)

	fromIDs := s.ok(t, "/embeddings", object{"model": "embedder", "input": r.IDs})
	for i, recorded := range r.HalfVectors {
		var want []float64
		for half := range slices.Chunk(recorded, 2) {
			want = append(want, float64(float16.Frombits(binary.LittleEndian.Uint16(half)).Float32()))
		}
		requireSameVector(t, want, reply.Data[i].Embedding)
		// The same tokens in the same batch give the very same numbers.
		require.Equal(t, fromIDs.vector(i), reply.Data[i].Embedding, r.Texts[i])
	}
	logged := s.record(t, "id="+fromIDs.requestID())
	require.Equal(t, []string{"/embeddings", "embedder", "ok", fmt.Sprint(tokens), "0"},
		[]string{logged["api"], logged["model"], logged["outcome"], logged["prompt_n"], logged["predicted_n"]})
	timed := fromIDs.last("timings.queue_ms").Num + fromIDs.last("timings.prompt_ms").Num
	require.LessOrEqual(t, timed, number(t, logged["duration_ms"])+0.1)
}

func testVectorsIgnoreNeighbours(t *testing.T, s *server, r sentenceRecord) {
	batch := s.ok(t, embeddingsRoute, object{"model": "embedder", "input": r.Texts})
	together := make([]apiReply, len(r.Texts))
	var wg sync.WaitGroup
	for i, text := range r.Texts {
		wg.Go(func() { together[i] = s.post(t, embeddingsRoute, object{"model": "embedder", "input": text}) })
	}
	wg.Wait()
	for i, ids := range r.IDs {
		alone := s.ok(t, embeddingsRoute, object{"model": "embedder", "input": ids}).vector(0)
		requireSameVector(t, alone, batch.vector(i))
		requireSameVector(t, alone, together[i].vector(0))
	}
}

func testDimensions(t *testing.T, s *server, r sentenceRecord) {
	body := object{"model": "embedder", "input": r.Texts[0]}
	whole := s.ok(t, embeddingsRoute, body).vector(0)
	for _, n := range []int{2, 100, 384} {
		requireSameVector(t, whole[:n], s.ok(t, embeddingsRoute, body.with(object{"dimensions": n})).vector(0))
	}
}

// The batch is minutes of work, and is never finished.
func testEmbeddingFairness(t *testing.T, s *server, r sentenceRecord) {
	hangUp := s.background(t, embeddingsRoute, object{"model": "embedder", "input": slices.Repeat(r.IDs[len(r.IDs)-1:], 2048)})
	defer hangUp()
	s.awaitInFlight(t, "embedder", 1)
	for range 5 {
		s.ok(t, embeddingsRoute, object{"model": "embedder", "input": r.Query})
	}
	require.InDelta(t, 1, s.metric(t, `llamacpp:requests_processing{model="embedder"}`), 0)
	hangUp()
	s.record(t, "model=embedder outcome=cancelled")
	s.awaitInFlight(t, "embedder", 0)
}

func embeddingsBase64Case(t *testing.T, c requestCase) {
	s, body := serveEncoders(t), c.body(t, "MODEL", "embedder")
	a := s.ok(t, c.Route, body)
	require.Equal(t, []any{0.0, 1.0}, a.last("data.#.index").Value())
	require.Positive(t, a.count(t, "usage.prompt_tokens"))
	for i, text := range body["input"].([]any) {
		data, err := base64.StdEncoding.DecodeString(a.last(fmt.Sprintf("data.%d.embedding", i)).Str)
		require.NoError(t, err)
		var decoded []float64
		for float := range slices.Chunk(data, 4) {
			decoded = append(decoded, float64(math.Float32frombits(binary.LittleEndian.Uint32(float))))
		}
		requireSameVector(t, s.ok(t, c.Route, body.with(object{"input": text, "encoding_format": "float"})).vector(0), decoded)
	}
}
