package integration

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var (
	figuresSeed   = flag.Uint64("figures.seed", 1, "the seed of TestFiguresHoldTheirInvariants")
	figuresRounds = flag.Int("figures.rounds", 12, "its rounds of concurrent requests")
)

// TestFiguresHoldTheirInvariants checks the invariants in docs/reference/reporting.md. Every bound on a duration follows from the order of
// events, so none depends on the machine's speed.
func TestFiguresHoldTheirInvariants(t *testing.T) {
	t.Parallel()
	for _, on := range []*setup{onGGML, onEXL} {
		t.Run(on.name, func(t *testing.T) {
			t.Parallel()
			// The pool holds little more than one long request, so that requests are preempted and prefixes are lost.
			model := uniqueName()
			s := serveConfig(t, fmt.Sprintf(`model %q { %s
				context   = 256
				kv_tokens = 256
				parallel  = 3
				options { threads = 1 }
			}
			cache { ram = 0 }`, model, on.keys(tinyFolder(t, on.engine))))
			s.ok(t, "/admin/models/load", object{"model": model})
			checkFigures(t, figuresTarget{server: s, model: model, modelPID: s.engines(t)[0], tokenizer: s})
		})
	}
	t.Run("upstream", func(t *testing.T) {
		t.Parallel()
		model, peer := uniqueName(), serveTinyLlama(t, "-np", "2", "-c", "4096", "--metrics")
		s := serveConfig(t, upstreamBlock(model, peer))
		s.ok(t, "/admin/models/load", object{"model": model})
		checkFigures(t, figuresTarget{server: s, model: model, modelPID: peer.cmd.Process.Pid, tokenizer: peer, peer: peer})
	})
}

type figuresTarget struct {
	*server
	model string
	// modelPID is the process that runs the model, and peer is llama-server if that is it.
	modelPID        int
	tokenizer, peer *server
}

// trial is a random request, and what its client saw.
type trial struct {
	route               string
	body                object
	prompts             []string
	n, tokens           int
	uncached, hangingUp bool
	// early makes the client disconnect at the first report of prefill progress.
	early bool

	id       string
	apiReply apiReply
	err      error
	// chunks counts those with text. output is when the first came, and ended when the reply did or the client left.
	chunks              int
	sent, output, ended time.Time
	// prefilling is when the first report of prefill progress came.
	prefilling time.Time
}

func newTrial(random *rand.Rand, biasTowards object, mayHangUp bool) *trial {
	d := dialects()[random.IntN(len(dialects()))]
	text := func() string { return fmt.Sprintf("List %d.\n%s", random.IntN(3), filler(1+random.IntN(9))) }
	c := &trial{route: d.route, prompts: []string{text()}, n: 1, tokens: []int{1, 4, 12, 60}[random.IntN(4)]}
	c.body = d.body(c.prompts[0]).with(biasTowards)
	if raw := d.route == completionsRoute || d.route == "/completion"; raw || d.route == chatRoute {
		c.n, c.uncached = []int{1, 2, 5}[random.IntN(3)], random.IntN(3) == 0
		for range random.IntN(3) {
			if raw {
				c.prompts = append(c.prompts, text())
				c.body["prompt"] = c.prompts
			}
		}
		c.body["n"], c.body["cache_prompt"] = c.n, !c.uncached
	}
	if c.hangingUp = mayHangUp && random.IntN(3) == 0; c.hangingUp {
		c.tokens = 90
		c.early = c.body["n"] != nil && random.IntN(2) == 0
		c.body["return_progress"] = c.early
	}
	c.body = c.body.with(object{"stream": c.hangingUp || random.IntN(2) == 0, "max_tokens": c.tokens, "n_predict": nil, "max_output_tokens": nil})
	c.body["explain"] = true
	return c
}

// leavingInTheFirstBatch has a prompt that even a tiny model needs some time for.
func leavingInTheFirstBatch(biasTowards object) *trial {
	c := &trial{route: completionsRoute, prompts: []string{"Long.\n" + filler(100)}, n: 1, tokens: 90, hangingUp: true, early: true}
	c.body = biasTowards.with(object{"prompt": c.prompts[0], "stream": true, "return_progress": true, "max_tokens": c.tokens})
	return c
}

func (c *trial) run(ctx context.Context, s *server) {
	c.sent = time.Now()
	defer func() { c.ended = time.Now() }()
	response, err := s.send(ctx, http.MethodPost, c.route, c.body)
	if c.err = err; err != nil {
		return
	}
	defer response.Body.Close()
	c.id, c.apiReply.status = response.Header.Get("X-Request-Id"), response.StatusCode
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		c.apiReply.text += lines.Text() + "\n"
		event := gjson.Parse(strings.TrimPrefix(lines.Text(), "data: "))
		if event.IsArray() {
			c.apiReply.events = append(c.apiReply.events, event.Array()...)
		} else if event.IsObject() {
			c.apiReply.events = append(c.apiReply.events, event)
		}
		if c.early && event.Get("prompt_progress").Exists() {
			c.prefilling = time.Now()
			return
		}
		if c.body["stream"] == true && strings.Contains(event.Get("[choices,delta,content]").Raw, "jam") {
			if c.chunks++; c.chunks == 1 {
				c.output = time.Now()
			} else if c.hangingUp && c.chunks == 3 {
				return
			}
		}
	}
	c.err = lines.Err()
}

func checkFigures(t *testing.T, on figuresTarget) {
	t.Logf("-figures.seed %d", *figuresSeed)
	random, biasTowards := rand.New(rand.NewPCG(*figuresSeed, 0)), repetitive(t, on.tokenizer)
	t.Cleanup(func() { _ = syscall.Kill(on.modelPID, syscall.SIGCONT) })
	totals := map[string]float64{}
	for round := range *figuresRounds {
		// llama-server runs an abandoned request until it notices, so its own count is compared before any request is abandoned.
		mayHangUp := round >= *figuresRounds/2
		trials := make([]*trial, 1+random.IntN(4))
		for i := range trials {
			trials[i] = newTrial(random, biasTowards, mayHangUp)
		}
		if on.peer != nil && round == *figuresRounds-1 {
			trials = append(trials, leavingInTheFirstBatch(biasTowards))
		}
		stalled := on.runTogether(t, trials, round%2 == 1)
		for _, c := range trials {
			require.NoError(t, c.err)
			require.Equal(t, http.StatusOK, c.apiReply.status, c.apiReply.text)
			row := on.fetch(t, "/v1/requests/"+c.id)
			about := fmt.Sprintf("round %d, %s, n %d, %d prompts, cache_prompt %v, stream %v, stalled %v: %s",
				round, c.route, c.n, len(c.prompts), !c.uncached, c.body["stream"], stalled, row.Raw)
			c.checkCounts(t, on, row, about)
			c.checkClock(t, on, row, stalled, about)
			on.checkWaits(t, row, about)
			c.checkReply(t, row, about)
			for _, name := range allWaits {
				totals[name] += wait(row, name)
			}
			for _, key := range []string{"prompt_n", "cache_n", "predicted_n", "prompt_ms", "predicted_ms", "recomputed_n"} {
				totals[key] += row.Get("timings." + key).Num
			}
			for _, key := range []string{"ttft_ms", "duration_ms"} {
				totals[key] += row.Get(key).Num
			}
			if totals[row.Get("outcome").Str]++; !row.Get("ttft_ms").Exists() {
				totals["left before any output"]++
			}
			totals["further choices"] += float64((c.n - 1) * len(c.prompts))
		}
		if on.peer != nil && !mayHangUp {
			// llama-server counts the step for each further choice's first token as prefill.
			theirs := on.peer.metric(t, "llamacpp:prompt_tokens_total")
			require.True(t, totals["prompt_n"] <= theirs && theirs <= totals["prompt_n"]+totals["further choices"], "llama-server computed %v: %v", theirs, totals)
			require.Equal(t, on.peer.metric(t, "llamacpp:tokens_predicted_total"), totals["predicted_n"])
		}
	}
	t.Log(totals)
	for series, want := range map[string]float64{
		"llamacpp:prompt_tokens_total": totals["prompt_n"], "llamacpp:prompt_tokens_cached_total": totals["cache_n"],
		"llamacpp:tokens_predicted_total": totals["predicted_n"], "llamacpp:prompt_seconds_total": totals["prompt_ms"] / 1000,
		"llamacpp:tokens_predicted_seconds_total": totals["predicted_ms"] / 1000,
		"tacho_request_first_token_seconds_sum":   totals["ttft_ms"] / 1000, "tacho_request_duration_seconds_sum": totals["duration_ms"] / 1000,
	} {
		require.InDelta(t, want, on.metric(t, fmt.Sprintf("%s{model=%q}", series, on.model)), 1e-6, series)
	}
	for _, name := range allWaits {
		require.InDelta(t, totals[name]/1000, on.metric(t, fmt.Sprintf("tacho_request_wait_seconds_total{cause=%q,model=%q}", name, on.model)), 1e-6, name)
	}
	stats := on.fetch(t, "/v1/stats?model="+on.model).Get("total")
	require.Equal(t, totals["predicted_n"], stats.Get("completion_tokens").Num)
	require.Equal(t, totals["cache_n"], stats.Get("cached_tokens").Num)
	require.Equal(t, totals["prompt_n"]+totals["cache_n"]-totals["recomputed_n"], stats.Get("prompt_tokens").Num)
}

// runTogether returns when the trials have their records. With stall it stops the model's process meanwhile, and returns a
// time for which all of them certainly waited before any computing.
func (on figuresTarget) runTogether(t *testing.T, trials []*trial, stall bool) (stalled time.Duration) {
	if stall {
		require.NoError(t, syscall.Kill(on.modelPID, syscall.SIGSTOP))
		on.until(t, "it stops", func() bool { return allThreadsStopped(on.modelPID) })
	}
	var clients sync.WaitGroup
	for _, c := range trials {
		clients.Go(func() { c.run(t.Context(), on.server) })
	}
	if stall {
		on.until(t, "all have arrived", func() bool { return int(on.fetch(t, "/v1/requests/live").Get("data.#").Int()) == len(trials) })
		arrived := time.Now()
		time.Sleep(100 * time.Millisecond)
		stalled = time.Since(arrived)
		require.NoError(t, syscall.Kill(on.modelPID, syscall.SIGCONT))
	}
	clients.Wait()
	on.awaitInFlight(t, on.model, 0)
	return stalled
}

func allThreadsStopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	return !slices.ContainsFunc(threads, func(path string) bool {
		stat, err := os.ReadFile(path)
		return err == nil && !strings.Contains(string(stat), ") T ")
	})
}

func (c *trial) checkCounts(t *testing.T, on figuresTarget, row gjson.Result, about string) {
	get := func(path string) float64 { return row.Get(path).Num }
	prompt, cached, again := get("prompt_tokens"), get("timings.cache_n"), get("timings.recomputed_n")
	read := prompt
	if row.Get("processed_tokens").Exists() {
		read = get("processed_tokens")
	}
	require.True(t, prompt > 0 && row.Get("timings.cache_n").Exists(), about)
	require.Equal(t, read+again, get("timings.prompt_n")+cached, about)
	require.InDelta(t, get("timings.prompt_n"), get("timings.prompt_per_second")*get("timings.prompt_ms")/1000, 1e-6, about)
	require.GreaterOrEqual(t, get("completion_tokens"), float64(c.chunks), about)
	if row.Get("outcome").Str == "cancelled" && c.hangingUp {
		return
	}
	sequences := float64(c.n * len(c.prompts))
	require.Equal(t, "ok", row.Get("outcome").Str, about)
	require.Equal(t, sequences*float64(c.tokens), get("completion_tokens"), about)
	require.InDelta(t, get("completion_tokens")-sequences, get("timings.predicted_per_second")*get("timings.predicted_ms")/1000, 1e-6, about)
	if c.body["prompt"] != nil {
		tokens := 0
		for _, text := range c.prompts {
			tokens += on.tokenizer.ok(t, "/tokenize", object{"content": text}).count(t, "tokens.#")
		}
		require.EqualValues(t, tokens, prompt, about)
	}
	if c.uncached {
		require.Zero(t, cached, about)
	}
}

func (c *trial) checkClock(t *testing.T, on figuresTarget, row gjson.Result, stalled time.Duration, about string) {
	// Each figure is cut to a whole microsecond.
	const rounding = 0.01
	atMost := func(less, more float64, what string) {
		t.Helper()
		require.LessOrEqual(t, less, more+rounding, "%s, in %s", what, about)
	}
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	require.True(t, row.Get("timings.queue_ms").Exists() && (c.early || row.Get("ttft_ms").Exists()), about)
	queue, prefill, decode := row.Get("timings.queue_ms").Num, row.Get("timings.prompt_ms").Num, row.Get("timings.predicted_ms").Num
	first, total := row.Get("ttft_ms").Num, row.Get("duration_ms").Num
	atMost(ms(stalled), queue, "the queue holds the stall")
	if row.Get("ttft_ms").Exists() {
		atMost(queue, first, "the first token follows the queue")
	} else if on.peer != nil {
		// Tacho's own engines admit a request a step before they compute it.
		atMost(queue, ms(c.prefilling.Sub(c.sent)), "the queue ends before the client hears of the prefill")
	}
	atMost(queue+prefill, total, "the prefill lies within the wait")
	atMost(first+decode, total, "decoding lies after the first token")
	if c.n*len(c.prompts) == 1 {
		atMost(queue+prefill+decode, total, "one sequence's phases follow one another")
	}
	if c.chunks > 0 {
		atMost(first, ms(c.output.Sub(c.sent)), "the first token is sampled before the client has it")
	}
	if !c.hangingUp {
		atMost(total, ms(c.ended.Sub(c.sent)), "the request ends before its client has the end")
	}
}

func (on figuresTarget) checkWaits(t *testing.T, row gjson.Result, about string) {
	if on.peer == nil {
		requireQueueAddsUp(t, row)
	}
	require.LessOrEqual(t, namedQueue(row), row.Get("timings.queue_ms").Num+partsRounding, about)
	require.Zero(t, wait(row, "swap")+wait(row, "load"), about)
	require.LessOrEqual(t, wait(row, "prompt_wait")+wait(row, "lost"), row.Get("timings.prompt_ms").Num+partsRounding, about)
	require.LessOrEqual(t, wait(row, "others_prefill")+wait(row, "preempted"), row.Get("timings.predicted_ms").Num+partsRounding, about)
	require.LessOrEqual(t, row.Get("explain.batch_size").Num, 3.0, about)
	require.NotEmpty(t, summary(row), about)
}

// checkReply checks that the reply's figures equal the history's.
func (c *trial) checkReply(t *testing.T, row gjson.Result, about string) {
	if c.hangingUp {
		return
	}
	blocks := c.apiReply.all("timings")
	if c.route == "/completion" {
		// Each choice has its own. The record leaves out a further choice's step for its first token.
		require.Len(t, blocks, c.n*len(c.prompts), about)
		computed, predicted := 0.0, 0.0
		for _, event := range c.apiReply.events {
			own := event.Get("timings.prompt_n").Num - event.Get("timings.recomputed_n").Num
			if computed += event.Get("timings.prompt_n").Num; own == 1 && int(event.Get("index").Int())%c.n > 0 {
				computed--
			}
			predicted += event.Get("timings.predicted_n").Num
		}
		require.Equal(t, []float64{computed, predicted}, []float64{row.Get("timings.prompt_n").Num, row.Get("timings.predicted_n").Num}, about)
		return
	}
	require.Len(t, blocks, 1, about)
	require.JSONEq(t, row.Get("timings").Raw, blocks[0].Raw, about)
	require.JSONEq(t, row.Get("explain").Raw, c.apiReply.last("explain").Raw, about)
	usage := c.apiReply.last("usage")
	if !usage.Exists() {
		usage = c.apiReply.last("response.usage")
	}
	prompt := usage.Get("prompt_tokens").Num + usage.Get("input_tokens").Num + usage.Get("cache_read_input_tokens").Num
	require.Equal(t, row.Get("prompt_tokens").Num, prompt, about)
	if c.route != messagesRoute {
		require.InDelta(t, row.Get("duration_ms").Num, 1000*usage.Get("total_time").Num, 1e-6, "total_time, in %s", about)
	}
}
