package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file measures the server's own costs, with an engine that costs nothing.

const freeModel = `model "m" {
	engine  = "free"
	preload = true
}`

// serveFree starts Tacho with an empty history, on a config that can use the engine "free".
func serveFree(hcl string) *server {
	r := tachoWithConfig(fmt.Sprintf("%s\nengine \"free\" { command = [%q] }\n", hcl, must(os.Executable())))
	r.env = []string{"TACHO_DATA_DIR=" + scratch}
	return r.start()
}

// overheadRequests sends short chats as fast as they are answered, with the log and the history on. The clock runs until
// the history has them all. The client and the engine share the server's cores.
func overheadRequests() {
	const clients, each = 64, 500
	s := serveFree(freeModel)
	defer s.stop()
	var rates []float64
	for run := 1; run <= runs; run++ {
		var all errgroup.Group
		began := time.Now()
		for client := range clients {
			all.Go(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					_, err = s.do(interrupted, http.MethodPost, chatRoute, object{"messages": user(fmt.Sprintf("Hello %d, %d, %d", run, client, i))})
				}
				return err
			})
		}
		check(all.Wait())
		if kept := s.get("/v1/stats").Get("total.outcomes.ok").Int(); kept != int64(run*clients*each) {
			failf("the history has %d of %d requests", kept, run*clients*each)
		}
		rates = append(rates, clients*each/time.Since(began).Seconds())
	}
	printf("%s requests/s, in runs of %d from %d clients", spread(rates, 0), clients*each, clients)
}

// overheadStreams holds streams open, each past its first token, and reads the peak memory of the server's own process.
func overheadStreams() {
	const open = 1000
	s := serveFree(freeModel)
	defer s.stop()
	for i := range open {
		response, err := s.send(interrupted, http.MethodPost, chatRoute, object{"stream": true, "messages": user(fmt.Sprint("HOLD ", i))})
		check(err)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); !strings.Contains(lines.Text(), "tick"); {
			if !lines.Scan() {
				failf("stream %d ended with no token, and status %d", i, response.StatusCode)
			}
		}
	}
	if n := s.get("/v1/requests/live").Get("data.#").Int(); n != open {
		failf("only %d streams are open", n)
	}
	printf("%d open streams: the server's peak is %.0f MB", open, s.processes()[:1].megabytes(peak))
}

// overheadSwap times whole requests that each find the other model loaded. The engine's own load takes no time, so all of
// it is the server's: starting a process, the handshake, Inspect, the old engine's exit, and probing the template.
func overheadSwap() {
	const swaps = 100
	hcl := "max_loaded = 1\n"
	for model := range 2 {
		hcl += fmt.Sprintf("model \"m%d\" {\nengine = \"free\"\nchat_template = %q\n}\n", model, must(filepath.Abs("integration/testdata/agent.jinja")))
	}
	s := serveFree(hcl)
	defer s.stop()
	ask := func(n int) (ms float64) {
		sent := time.Now()
		s.post(chatRoute, object{"model": fmt.Sprint("m", n%2), "messages": user("Hello")})
		return time.Since(sent).Seconds() * 1e3
	}
	ask(0) // The first load evicts nothing.
	var swapping, loaded []float64
	for n := 1; n <= swaps; n++ {
		swapping = append(swapping, ask(n))
		loaded = append(loaded, ask(n))
	}
	if want := fmt.Sprintf("tacho_model_unloads_total{model=\"m0\",reason=\"evicted\"} %d\n", swaps/2); !strings.Contains(s.get("/metrics").Raw, want) {
		failf("the models were not swapped: the metrics lack %s", want)
	}
	printf("a request with a swap, over %d: %.0f ms at the median, %.0f ms at p90, %.0f ms at most; without, %.1f ms",
		swaps, median(swapping), percentile(swapping, 90), slices.Max(swapping), median(loaded))
}
