package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// encoderWork is requests that some clients send as fast as they are answered.
type encoderWork struct {
	name     string
	clients  int
	requests []object
}

// embeddings compares embedding and reranking with llama-server's, on the same Q8_0 files.
func embeddings() {
	random := rand.New(rand.NewPCG(1, 1))
	texts := func(count, length int) (all []string) {
		for range count {
			all = append(all, words(random, length))
		}
		return all
	}
	queries := func(count int) (all []object) {
		for _, text := range texts(count, 12) {
			all = append(all, object{"input": text})
		}
		return all
	}
	compareEncoders("sentence-transformers/all-MiniLM-L6-v2", "--embeddings", "/v1/embeddings", []encoderWork{
		{"single queries", 1, queries(100)},
		{"8 clients", 8, queries(200)},
		{"a batch of sentences", 1, []object{{"input": texts(200, 20)}}},
		{"passages", 1, []object{{"input": texts(16, 250)}}},
	})
	compareEncoders("cross-encoder/ms-marco-MiniLM-L6-v2", "--reranking", "/v1/rerank", []encoderWork{
		{"reranking", 1, []object{{"query": words(random, 8), "documents": texts(40, 90)}}},
	})
}

func compareEncoders(repo, mode, route string, works []encoderWork) {
	source := repo + ":Q8_0"
	file := converted(source)
	var others []recipe
	// llama-server's best settings differ with the work.
	for _, flags := range []string{"-np 1 -fa on", "-np 4 -fa on", "-np 4 -fa off", "-np 16 -fa on"} {
		others = append(others, llama(file, flags, "-c", "8192", mode))
	}
	// These requests take only milliseconds, so Tacho must pay for a connection each time, as llama-server does.
	ours := tacho(source)
	ours.noKeepAlive = true
	recipes := slices.Concat([]recipe{ours}, available(others...))
	rates := map[[2]string][]float64{}
	for run := range runs {
		for _, r := range rotated(recipes, run) {
			func() {
				s := r.start()
				defer s.stop()
				for _, work := range works {
					key := [2]string{work.name, r.name}
					rates[key] = append(rates[key], work.tokensPerSecond(s, route))
				}
			}()
		}
	}
	rows := []string{repo + "\tserver\ttokens/s\tTacho's over it"}
	for _, work := range works {
		for _, r := range recipes {
			ours, its := rates[[2]string{work.name, "tacho"}], rates[[2]string{work.name, r.name}]
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%.2f", work.name, r.name, spread(its, 0), median(ours)/median(its)))
		}
	}
	printTable(rows)
}

func (w encoderWork) tokensPerSecond(s *server, route string) float64 {
	s.post(route, w.requests[0])
	var (
		all    errgroup.Group
		tokens atomic.Int64
	)
	all.SetLimit(w.clients)
	began := time.Now()
	for _, request := range w.requests {
		all.Go(func() error {
			reply, err := s.do(interrupted, http.MethodPost, route, request)
			tokens.Add(reply.Get("usage.prompt_tokens").Int())
			return err
		})
	}
	check(all.Wait())
	return float64(tokens.Load()) / time.Since(began).Seconds()
}
