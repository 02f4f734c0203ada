package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	streams = 256
	// token is the whole text of each of the mock's chunks.
	token = `"content":" canal"`
)

// serveMock answers at once with max_tokens chunks of a real server's size, each in a write of its own.
func serveMock(address string) error {
	const head = `data: {"id":"chatcmpl-0123456789abcdef0123456789abcdef","object":"chat.completion.chunk","created":1790000000,"model":"m","choices":`
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"data":[{"id":"m"}]}`)
			return
		}
		var asked struct {
			Tokens int `json:"max_tokens"`
		}
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &asked)
		w.Header().Set("Content-Type", "text/event-stream")
		for range asked.Tokens {
			_, _ = io.WriteString(w, head+`[{"index":0,"delta":{`+token+`},"logprobs":null,"finish_reason":null}]}`+"\n\n")
			w.(http.Flusher).Flush()
		}
		fmt.Fprintf(w, "%s[{\"index\":0,\"delta\":{},\"finish_reason\":\"length\"}]}\n\n", head)
		fmt.Fprintf(w, "%s[],\"usage\":{\"prompt_tokens\":500,\"completion_tokens\":%d}}\n\ndata: [DONE]\n\n", head, asked.Tokens)
	}))
}

var question = []message{{"user", strings.Repeat("Tell me more about the canal. ", 70)}}

// mocked returns the URLs of the mock, and of a Tacho before it.
func (r *rig) mocked() (urls [2]string, err error) {
	self, err := os.Executable()
	if err != nil {
		return urls, err
	}
	if urls[0], err = r.start(self, "mock", "ADDRESS"); err == nil {
		urls[1], err = r.front("prefix", urls[0])
	}
	return urls, err
}

func latency(r *rig) error {
	const warmUp, requests = 50, 1000
	urls, err := r.mocked()
	if err != nil {
		return err
	}
	var waits [2][]float64
	for range warmUp + requests {
		for i, url := range urls {
			// The pause lets every process fall asleep, as between real requests.
			time.Sleep(2 * time.Millisecond)
			var first time.Duration
			sent := time.Now()
			if err := r.chat(url, question, 2, func(line []byte) {
				if first == 0 && bytes.Contains(line, []byte(token)) {
					first = time.Since(sent)
				}
			}); err != nil {
				return err
			}
			waits[i] = append(waits[i], first.Seconds()*1e3)
		}
	}
	for _, percent := range []int{50, 99} {
		at := func(waits []float64) float64 {
			return slices.Sorted(slices.Values(waits[warmUp:]))[requests*percent/100]
		}
		direct, through := at(waits[0]), at(waits[1])
		fmt.Printf("first token, p%d: %.2f ms direct, %.2f ms through Tacho, %.2f ms added\n", percent, direct, through, through-direct)
	}
	return nil
}

func relay(r *rig) error {
	const chunks, runs = 1000, 3
	urls, err := r.mocked()
	if err != nil {
		return err
	}
	var rates [2][]float64
	for range runs {
		for i, url := range urls {
			var (
				all      errgroup.Group
				received atomic.Int64
			)
			began := time.Now()
			for range streams {
				all.Go(func() error {
					return r.chat(url, question, chunks, func(line []byte) { received.Add(int64(bytes.Count(line, []byte(token)))) })
				})
			}
			if err := all.Wait(); err != nil {
				return err
			} else if received.Load() != streams*chunks {
				return fmt.Errorf("%d chunks were sent and %d arrived", streams*chunks, received.Load())
			}
			rates[i] = append(rates[i], streams*chunks/time.Since(began).Seconds())
		}
	}
	for i, name := range []string{"direct", "through Tacho"} {
		slices.Sort(rates[i])
		fmt.Printf("chunks/s over %d streams, %s: %.0f (%.0f to %.0f)\n", streams, name, rates[i][runs/2], rates[i][0], rates[i][runs-1])
	}
	return nil
}
