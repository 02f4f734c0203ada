package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var (
	queueParts = []string{"prepare", "swap", "load", "busy", "prefix", "restore"}
	allWaits   = append([]string{"prompt_wait", "others_prefill", "preempted"}, queueParts...)
)

// namedQueue adds up the parts of the queue in a reply or a row.
func namedQueue(r gjson.Result) (ms float64) {
	for _, part := range queueParts {
		ms += wait(r, part)
	}
	return ms
}

func wait(r gjson.Result, name string) float64 { return r.Get("explain." + name + "_ms").Num }

func summary(r gjson.Result) string { return r.Get("explain.summary").Str }

// partsRounding allows for each part being cut to a whole microsecond.
const partsRounding = 0.01

func requireQueueAddsUp(t *testing.T, r gjson.Result) {
	t.Helper()
	require.True(t, r.Get("timings.queue_ms").Exists(), r.Raw)
	require.InDelta(t, r.Get("timings.queue_ms").Num, namedQueue(r), partsRounding, r.Raw)
}

// retryAtLargerScales repeats an attempt with a longer wait, until that stands out from a slow machine's noise.
// The attempt returns what was wrong, or "" if it succeeded.
func retryAtLargerScales(t *testing.T, attempt func(scale int) (missed string)) {
	t.Helper()
	var missed string
	for scale := 1; scale <= 16; scale *= 2 {
		if missed = attempt(scale); missed == "" {
			return
		}
		t.Logf("at a scale of %d: %s", scale, missed)
	}
	require.Fail(t, missed)
}

// checkWaitCause returns a complaint, unless the wait is at least that long and the summary has those words.
func checkWaitCause(row gjson.Result, name string, ms float64, words string) (missed string) {
	if wait(row, name) < ms || !strings.Contains(summary(row), words) {
		return fmt.Sprintf("%s_ms should be at least %.0f, and the summary say %q: %s", name, ms, words, row.Raw)
	}
	return ""
}

// noticeable is long enough for a summary to name its cause.
const noticeable = 400 * time.Millisecond

func hold(scale int) (ms float64) {
	time.Sleep(time.Duration(scale) * noticeable)
	return float64(scale) * noticeable.Seconds() * 1000
}

var (
	asHigh = []string{"X-Api-Key", "high-secret"}
	asLow  = []string{"X-Api-Key", "low-secret"}
)

const rankedKeys = `
	key "urgent" {
		secret   = "high-secret"
		priority = "high"
		admin    = true
	}
	key "patient" {
		secret   = "low-secret"
		priority = "low"
	}
`

func tinyBlock(t *testing.T, on *setup, name string, parallel int) string {
	return fmt.Sprintf("model %q { %s context = 65536\n kv_tokens = 65536\n parallel = %d\n options { threads = 1 }\n}\n",
		name, on.keys(tinyFolder(t, on.engine)), parallel)
}

func serveRanked(t *testing.T, on *setup, parallel int) *server {
	s := serveConfig(t, rankedKeys+tinyBlock(t, on, uniqueName(), parallel))
	s.ok(t, completionsRoute, brief, asHigh...)
	return s
}

var (
	brief   = endlessReply.with(object{"prompt": "A few words.", "max_tokens": 4})
	endless = brief.with(object{"max_tokens": -1})
)

// trackedRequest is a request that a test follows through /v1/requests.
type trackedRequest struct {
	s      *server
	id     string
	hangUp context.CancelFunc
}

// launch returns once the request is in flight and in that phase. Requests must be launched one at a time.
func (s *server) launch(t *testing.T, phase, route string, body object, key []string) trackedRequest {
	t.Helper()
	ctx, hangUp := context.WithCancel(t.Context())
	f, sent := trackedRequest{s: s, hangUp: hangUp}, time.Now()
	go func() {
		if response, err := s.send(ctx, http.MethodPost, route, body, key...); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}()
	s.until(t, "a request in the phase "+phase, func() bool {
		row := s.fetch(t, "/v1/requests/live", asHigh...).Get("data|@reverse|0")
		f.id = row.Get("id").Str
		return row.Get("created").Num >= float64(sent.UnixMicro())/1e6 && row.Get("phase").Str == phase
	})
	return f
}

func (f trackedRequest) live(t *testing.T) gjson.Result {
	return f.s.fetch(t, "/v1/requests/live", asHigh...).Get(fmt.Sprintf("data.#(id==%q)", f.id))
}

// row waits for the request's end.
func (f trackedRequest) row(t *testing.T) gjson.Result {
	f.s.record(t, "id="+f.id)
	return f.s.fetch(t, "/v1/requests/"+f.id, asHigh...)
}

func (f trackedRequest) cancel(t *testing.T) gjson.Result {
	f.hangUp()
	return f.row(t)
}

// awaitNextToken waits for a token that is later than all before the call.
func (f trackedRequest) awaitNextToken(t *testing.T) {
	produced := func() float64 { return f.live(t).Get("completion_tokens").Num }
	before := produced()
	f.s.until(t, "more tokens", func() bool { return produced() > before+1 })
}

func onTinyModels(t *testing.T, test func(*testing.T, *setup)) { onThese(t, test, onGGML, onEXL) }

func TestWaitingBehindAnotherRequest(t *testing.T) {
	onTinyModels(t, func(t *testing.T, on *setup) {
		s := serveRanked(t, on, 1)
		retryAtLargerScales(t, func(scale int) string {
			hog := s.launch(t, "decode", completionsRoute, endless, asHigh)
			served := s.launch(t, "queue", completionsRoute, brief.with(object{"n": 2, "prompt": []string{"One.", "Two."}}), asLow)
			leaving := s.launch(t, "queue", completionsRoute, brief, asLow)
			held := hold(scale)
			left := leaving.cancel(t)
			hog.cancel(t)
			row := served.row(t)
			requireQueueAddsUp(t, row)
			require.Equal(t, "cancelled", left.Get("outcome").Str)
			require.LessOrEqual(t, namedQueue(left), left.Get("duration_ms").Num)
			require.NotContains(t, row.Raw+left.Raw, "urgent")
			return checkWaitCause(row, "busy", 0.9*held, "behind other requests") + checkWaitCause(left, "busy", 0.9*held, "behind other requests")
		})
	})
}

func TestBeingPreempted(t *testing.T) {
	onTinyModels(t, func(t *testing.T, on *setup) {
		s := serveRanked(t, on, 1)
		retryAtLargerScales(t, func(scale int) string {
			paused := s.launch(t, "decode", completionsRoute, endless, asLow)
			urgent := s.launch(t, "decode", completionsRoute, endless, asHigh)
			held := hold(scale)
			require.Zero(t, wait(urgent.cancel(t), "preempted"))
			paused.awaitNextToken(t)
			row := paused.cancel(t)
			require.Less(t, wait(row, "preempted"), row.Get("timings.predicted_ms").Num)
			return checkWaitCause(row, "preempted", 0.9*held, "paused")
		})
	})
}

// uncachedPrompt returns a long prompt that no cache holds.
func uncachedPrompt(scale int) object {
	return brief.with(object{"prompt": uniqueName() + filler(100*scale), "explain": true})
}

func TestSharingStepsWithAnotherRequest(t *testing.T) {
	onTinyModels(t, func(t *testing.T, on *setup) {
		s := serveRanked(t, on, 4)
		alone := s.ok(t, completionsRoute, uncachedPrompt(1), asHigh...).events[0]
		require.Equal(t, `[1,0]`, alone.Get("explain.[batch_size,preempted_ms]").Raw)
		retryAtLargerScales(t, func(scale int) string {
			chat := s.launch(t, "decode", completionsRoute, endless, asHigh)
			long := s.ok(t, completionsRoute, uncachedPrompt(scale), asHigh...).events[0]
			chat.awaitNextToken(t)
			row, prefill := chat.cancel(t), long.Get("timings.prompt_ms").Num
			require.Equal(t, 2.0, long.Get("explain.batch_size").Num, long.Raw)
			require.True(t, 0 < wait(long, "prompt_wait") && wait(long, "prompt_wait") < prefill, long.Raw)
			require.LessOrEqual(t, wait(row, "others_prefill"), long.Get("usage.total_time").Num*1000)
			// The steps of that prefill went either to the prompt or to the chat.
			if lost := wait(row, "others_prefill") + wait(long, "prompt_wait"); lost < prefill/2 {
				return fmt.Sprintf("%s lost too little to %s", row.Raw, long.Raw)
			}
			return ""
		})
	})
}

func TestWaitingForANeighboursPrefix(t *testing.T) {
	onTinyModels(t, func(t *testing.T, on *setup) {
		s := serveConfig(t, tinyBlock(t, on, uniqueName(), 2))
		s.ok(t, completionsRoute, brief)
		retryAtLargerScales(t, func(scale int) string {
			body := uncachedPrompt(2 * scale).with(object{"stream_options": object{"include_usage": true}})
			first, second := s.openLater(t, completionsRoute, body), s.openLater(t, completionsRoute, body)
			leader, follower := first().rest(t), second().rest(t)
			if leader.count(t, "timings.prompt_n") < follower.count(t, "timings.prompt_n") {
				leader, follower = follower, leader
			}
			require.Zero(t, leader.last("explain.prefix_ms").Num)
			reply := follower.events[len(follower.events)-1]
			requireQueueAddsUp(t, reply)
			return checkWaitCause(reply, "prefix", leader.last("timings.prompt_ms").Num/2, "the start of the same prompt")
		})
	})
}

func TestASlowUploadIsPreparing(t *testing.T) {
	t.Parallel()
	s := serveRanked(t, onEXL, 1)
	retryAtLargerScales(t, func(scale int) string {
		body, upload := io.Pipe()
		go func() {
			_, _ = io.WriteString(upload, " ")
			hold(scale)
			_ = upload.CloseWithError(json.NewEncoder(upload).Encode(brief.with(object{"explain": true})))
		}()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+completionsRoute, body)
		require.NoError(t, err)
		request.Header.Set(asLow[0], asLow[1])
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		reply := read(t, response, response.Body).events[0]
		requireQueueAddsUp(t, reply)
		return checkWaitCause(reply, "prepare", 0.9*float64(scale)*noticeable.Seconds()*1000, "Reading and preparing")
	})
}

func TestASwapIsNoLoad(t *testing.T) {
	t.Parallel()
	from, to := object{"model": uniqueName()}, object{"model": uniqueName()}
	s := serveConfig(t, "max_loaded = 1\n"+rankedKeys+tinyBlock(t, onGGML, from["model"].(string), 1)+tinyBlock(t, onEXL, to["model"].(string), 1))
	hog := s.launch(t, "decode", completionsRoute, endless.with(from), asHigh)
	first := s.launch(t, "swap", completionsRoute, brief.with(to), asLow)
	early := hold(1)
	late := s.launch(t, "swap", completionsRoute, brief.with(to), asLow)
	leaving := s.launch(t, "swap", completionsRoute, brief.with(to), asLow)
	held := hold(1)
	require.GreaterOrEqual(t, late.live(t).Get("swap_ms").Num, held)

	left := leaving.cancel(t)
	require.Equal(t, `["cancelled",0]`, left.Get("[outcome,load_ms]").Raw)
	require.GreaterOrEqual(t, wait(left, "swap"), held)
	require.InDelta(t, left.Get("duration_ms").Num, namedQueue(left), partsRounding)

	stopped := hog.cancel(t)
	require.Equal(t, `[0]`, stopped.Get("[swap_ms,explain.swap_ms]").Raw, "it found room")
	require.Positive(t, wait(stopped, "load"))
	firstRow, lateRow := first.row(t), late.row(t)
	for _, row := range []gjson.Result{stopped, firstRow, lateRow} {
		requireQueueAddsUp(t, row)
		require.Equal(t, []float64{row.Get("swap_ms").Num, row.Get("load_ms").Num}, []float64{wait(row, "swap"), wait(row, "load")})
	}
	require.GreaterOrEqual(t, wait(lateRow, "swap"), held)
	require.GreaterOrEqual(t, wait(firstRow, "swap"), wait(lateRow, "swap")+early)
	require.Positive(t, wait(lateRow, "load"))
}

// The scripted engine holds its load for as long as the test likes.
func TestArrivingDuringALoadOrAReplacement(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	config := func(keys string) string { return "max_loaded = 1\n" + f.model(t, "m", "", keys) }
	s, release := serveConfig(t, config("")), f.hold(t, "m")
	first := s.launch(t, "load", chatRoute, say("a"), nil)
	early := hold(1)
	late, leaving := s.launch(t, "load", chatRoute, say("a"), nil), s.launch(t, "load", chatRoute, say("a"), nil)
	held := hold(1)
	require.Empty(t, checkWaitCause(leaving.cancel(t), "load", held, "for the model to load"))
	release()
	firstRow, lateRow := first.row(t), late.row(t)
	require.GreaterOrEqual(t, wait(lateRow, "load"), held)
	require.Greater(t, wait(firstRow, "load"), early+held)
	require.Zero(t, wait(firstRow, "swap")+wait(lateRow, "swap"))
	require.Zero(t, s.ok(t, chatRoute, say("a").with(object{"explain": true})).count(t, "explain.load_ms"))

	finish := f.heldStream(t, s, "m")
	s.reload(t, config("context = 50"))
	next := s.launch(t, "swap", chatRoute, say("a"), nil)
	held = hold(1)
	finish()
	require.GreaterOrEqual(t, wait(next.row(t), "swap"), held)
}

func TestALoadThatFailsIsExplained(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	s, release := serveConfig(t, f.model(t, "m", "", "")), f.hold(t, "m")
	writeFile(t, filepath.Join(string(f), "m", "abort"), "")
	failing := s.launch(t, "load", embeddingsRoute, object{"input": "a"}, nil)
	held := hold(1)
	release()
	row := failing.row(t)
	require.Equal(t, "unavailable", row.Get("outcome").Str)
	require.GreaterOrEqual(t, wait(row, "load"), held)
	require.Empty(t, summary(row), "preloading it would not help")
}

func TestARequestThatFailsKeepsItsWait(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	writeFile(t, filepath.Join(string(f), "m", "single"), "")
	s := serveConfig(t, f.model(t, "m", "", ""))
	retryAtLargerScales(t, func(scale int) string {
		finish := f.heldStream(t, s, "m")
		failing := s.launch(t, "queue", chatRoute, say("READ FAIL"), nil)
		held := hold(scale)
		finish()
		row := failing.row(t)
		require.Equal(t, "internal", row.Get("outcome").Str)
		require.True(t, row.Get("timings.prompt_ms").Exists(), row.Raw)
		return checkWaitCause(row, "busy", 0.9*held, "behind other requests")
	})
}

func TestEmbeddingsAndRankingsAreExplained(t *testing.T) {
	t.Parallel()
	s := serveEncoders(t)
	for route, body := range map[string]object{
		embeddingsRoute: {"model": "embedder", "input": []string{"a", filler(3)}},
		"/v1/rerank":    {"model": "reranker", "query": "jam", "documents": []string{"a", filler(3)}},
	} {
		row := s.fetch(t, "/v1/requests/"+s.ok(t, route, body).requestID())
		requireQueueAddsUp(t, row)
		require.True(t, wait(row, "load") > 0 && wait(row, "prepare") > 0 && summary(row) != "", row.Raw)
		require.False(t, row.Get("explain.cause").Exists())
	}
}

func TestARowOfAPrefillThatWasCancelled(t *testing.T) {
	t.Parallel()
	s := serveRanked(t, onEXL, 1)
	body := brief.with(object{"prompt": filler(2500)})
	prompt := s.ok(t, "/tokenize", object{"content": body["prompt"]}, asLow...).count(t, "tokens.#")
	reading := s.launch(t, "prefill", completionsRoute, body, asLow)
	s.until(t, "it has read some", func() bool { return reading.live(t).Get("timings.prompt_n").Num > 0 })
	row := reading.cancel(t)
	requireQueueAddsUp(t, row)
	processed := row.Get("processed_tokens").Num
	require.EqualValues(t, prompt, row.Get("prompt_tokens").Num)
	require.True(t, 0 < processed && processed < float64(prompt), row.Raw)
	require.Equal(t, processed, row.Get("timings.prompt_n").Num+row.Get("timings.cache_n").Num)
	require.Equal(t, `[0]`, row.Get("[completion_tokens,ttft_ms,explain.cause]").Raw)
}

func TestALiveRowOfAnUpstream(t *testing.T) {
	t.Parallel()
	for name, opening := range map[string]string{
		"with no counts": "",
		"with progress":  `data: {"choices":[{"delta":{}}],"prompt_progress":{"total":9,"cache":0,"processed":9,"time_ms":1}}` + "\n\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, _ := mockUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, opening)
				sendDeltas(w, `"content":"a"`, `"content":"b"`)
				<-r.Context().Done()
			})
			s := serveUpstream(t, object{"urls": []string{url}, "kind": "llama-server"}, "")
			answering := s.launch(t, "decode", chatRoute, say("Hi"), nil)
			for _, row := range []gjson.Result{answering.live(t), answering.cancel(t)} {
				require.Positive(t, row.Get("ttft_ms").Num, row.Raw)
				require.Equal(t, "[]", row.Get("[processed_tokens,completion_tokens,explain.prefix_ms]").Raw, row.Raw)
				require.LessOrEqual(t, namedQueue(row), row.Get("ttft_ms").Num)
			}
		})
	}
}
