package integration

import (
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// architectureTolerance allows for ggml's attention, which may sum in 16 bits. calibrate lowers it for a less sensitive model.
const architectureTolerance = 0.01

var buildRandomModel = sync.OnceValues(func() ([]byte, error) {
	build := exec.Command("go", "build", "-o", scratch, "./plugins/ggml/internal/cmd/random-model")
	build.Dir = inRepository()
	return build.CombinedOutput()
})

// runRandomModel returns a tiny model's bytes or, given no name, the list of names.
func runRandomModel(t *testing.T, name ...string) string {
	peerTool(t, "test-llama-archs")
	output, err := buildRandomModel()
	require.NoError(t, err, "%s", output)
	return succeed(t, exec.Command(filepath.Join(scratch, "random-model"), name...))
}

// comparison compares Tacho with llama-server on one tiny model. llama-server computes every prompt afresh.
type comparison struct {
	name, file string
	peer, ours *server
	// tolerance bounds the root mean square of a row's differences, and worst is the largest seen so far.
	tolerance, worst float64
	// outliers is how many more rows may exceed it. Rounding can tip sparse attention's choice of keys, as it does between
	// two batch sizes of llama-server. That moves one row, where a wrong cache moves all the rows of a reply.
	outliers int
}

// startComparison returns an error if llama-server does not serve the model.
func startComparison(t *testing.T, name string, peerFlags ...string) (*comparison, error) {
	model, port := runRandomModel(t, name), freePort(t)
	c := &comparison{name: name, file: writeFile(t, filepath.Join(t.TempDir(), name+".gguf"), model), tolerance: architectureTolerance}
	if regexp.MustCompile(`blk\.\d\.indexer`).MatchString(model) {
		c.outliers = 3
	}
	flags := []string{"-m", c.file, "--port", port, "-t", "1", "-np", "1", "-c", "512", "--cache-ram", "0", "--ctx-checkpoints", "0", "--fit", "off", "--no-warmup"}
	if name == "cogvlm-dense" {
		flags = append(flags, "-ub", "1") // Otherwise it answers with the row of a batch's first token.
	}
	c.peer = spawn(t, peerTool(t, "llama-server", append(flags, peerFlags...)...))
	t.Cleanup(c.peer.stop)
	c.peer.url = "http://127.0.0.1:" + port
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting for llama-server")
		select {
		case <-c.peer.exited:
			return nil, fmt.Errorf("llama-server ended:\n%s", c.peer.log())
		default:
		}
		response, err := c.peer.send(t.Context(), http.MethodPost, "/completion", object{"prompt": []int{3, 4}, "n_predict": 2})
		if err != nil {
			continue
		}
		a := read(t, response, response.Body)
		require.NoError(t, response.Body.Close())
		if a.status == http.StatusOK {
			return c, nil
		} else if a.status != http.StatusServiceUnavailable {
			return nil, fmt.Errorf("llama-server answers %s", a.text)
		}
	}
}

func (c *comparison) serve(t *testing.T, home cacheHome, settings ...string) {
	cmd := tacho(t, onGGML.args(c.file, settings...)...)
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+home.dir)
	c.ours = spawn(t, cmd).stopWithTest(t).listening(t).healthy(t)
}

// logprobRow has log probabilities by token id.
type logprobRow map[int64]float64

func rowOf(token gjson.Result) logprobRow {
	row := logprobRow{}
	for _, top := range token.Get("top_logprobs").Array() {
		row[top.Get("id").Int()] = top.Get("logprob").Num
	}
	return row
}

// distanceTo is the root mean square of the differences from a row that has every token.
func (r logprobRow) distanceTo(whole logprobRow) float64 {
	var sum float64
	for id, logprob := range r {
		sum += (logprob - whole[id]) * (logprob - whole[id])
	}
	return math.Sqrt(sum / float64(len(r)))
}

// expected returns llama-server's log probabilities for every token after a prompt.
func (c *comparison) expected(t *testing.T, prompt []int) logprobRow {
	// It gives no row for a token that is half a character, so the bias picks a whole one. The bias does not affect the row.
	a := c.peer.ok(t, "/completion", object{
		"prompt": prompt, "n_predict": 1, "n_probs": 1000, "cache_prompt": false, "logit_bias": [][]int{{100, 100}},
	})
	require.Equal(t, len(prompt), a.count(t, "timings.prompt_n"))
	row := rowOf(a.last("completion_probabilities.0"))
	require.GreaterOrEqual(t, len(row), 128, a.text)
	return row
}

// calibrate sets the tolerance well below what one wrong token does, far behind the end of a prompt.
func (c *comparison) calibrate(t *testing.T, prompt []int) {
	early := 0
	if c.name == "lfm2-dense" {
		early = len(prompt) - 30 // It has no layer that sees beyond a window.
	}
	moved := c.expected(t, withOtherToken(prompt, early)).distanceTo(c.expected(t, prompt))
	t.Logf("an early token moves the log probabilities by %.4f", moved)
	require.Greater(t, moved, 0.001, "the model is too weak to show a wrong cache")
	c.tolerance = min(moved/4, architectureTolerance)
}

// tinyReply is one choice of Tacho's.
type tinyReply struct {
	prompt, tokens []int
	cached         int
	tier           string
}

func (c *comparison) ask(t *testing.T, what string, prompt []int) tinyReply {
	t.Helper()
	return c.askMany(t, what, 1, prompt)[0]
}

// askMany sends prompts in one request, so that they arrive together. In each choice it compares the first row,
// which ends the prefill, and the last, which depends on all that was decoded.
func (c *comparison) askMany(t *testing.T, what string, choices int, prompts ...[]int) (replies []tinyReply) {
	t.Helper()
	const length = 6
	a := c.ours.ok(t, "/completion", object{
		"prompt": prompts, "n": choices, "n_predict": length, "n_probs": 100, "ignore_eos": true, "explain": true,
		"temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1,
	})
	results := a.events[0].Array()
	require.Len(t, results, choices*len(prompts))
	for i, result := range results {
		reply := tinyReply{prompt: prompts[i/choices], cached: int(result.Get("timings.cache_n").Int()), tier: result.Get("explain.tier").Str}
		tokens := result.Get("completion_probabilities").Array()
		require.Len(t, tokens, length)
		for _, token := range tokens {
			reply.tokens = append(reply.tokens, int(token.Get("id").Int()))
		}
		first := rowOf(tokens[0]).distanceTo(c.expected(t, reply.prompt))
		last := rowOf(tokens[length-1]).distanceTo(c.expected(t, slices.Concat(reply.prompt, reply.tokens[:length-1])))
		description := fmt.Sprintf("%s, choice %d, with %d tokens reused: the rows are off by %.4f and %.4f", what, i, reply.cached, first, last)
		if c.outliers > 0 && min(first, last) < c.tolerance && max(first, last) >= c.tolerance {
			c.outliers--
			t.Log("a stray row in", description)
		} else {
			assert.Less(t, max(first, last), c.tolerance, description)
			c.worst = max(c.worst, first, last)
		}
		replies = append(replies, reply)
	}
	return replies
}
