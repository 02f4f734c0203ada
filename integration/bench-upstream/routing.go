package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

const (
	model                = "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"
	chats, turns, atOnce = 12, 5, 4
	// These are shared out among the replicas.
	allPlaces, allKVTokens = 16, 8192
)

func routing(r *rig) error {
	var single float64
	for _, c := range []struct {
		replicas int
		routing  string
	}{{1, "prefix"}, {4, "prefix"}, {4, "round-robin"}} {
		var upstreams []string
		for range c.replicas {
			url, err := r.start("bin/tacho", "serve", model, "--listen", "ADDRESS", "--set", "context=512", "--set", "options.threads=1",
				"--set", fmt.Sprint("parallel=", allPlaces/c.replicas), "--set", fmt.Sprint("kv_tokens=", allKVTokens/c.replicas))
			if err != nil {
				return err
			}
			upstreams = append(upstreams, url)
		}
		url, err := r.front(c.routing, upstreams...)
		if err != nil {
			return err
		}
		share, err := r.converse(url)
		if err != nil {
			return err
		}
		if r.stop(); c.replicas == 1 {
			single = share
		}
		fmt.Printf("cached share, %d × %s: %.1f%%, which is %.0f%% of one replica's\n", c.replicas, c.routing, 100*share, 100*share/single)
	}
	return nil
}

// converse returns the share of all prompt tokens that were cached. Each call asks the same questions in the same order.
func (r *rig) converse(url string) (float64, error) {
	words := strings.Fields("lock barge horse water bridge coal town river gate rope boat field stone mill path inn rain market hill basin")
	random := rand.New(rand.NewPCG(1, 1))
	histories := slices.Repeat([][]message{{{"system", "You are a guide to the canals of England. Answer briefly, and say when you do not know."}}}, chats)
	var prompt, cached atomic.Int64
	for range turns {
		var round errgroup.Group
		round.SetLimit(atOnce)
		// In a fixed order, round-robin would send each chat to the same replica by accident.
		for _, c := range random.Perm(chats) {
			text := ""
			for range 30 {
				text += words[random.IntN(len(words))] + " "
			}
			round.Go(func() error {
				asked, reply := append(slices.Clone(histories[c]), message{"user", text + "?"}), ""
				err := r.chat(url, asked, 8, func(line []byte) {
					chunk := gjson.ParseBytes(bytes.TrimPrefix(line, []byte("data: ")))
					reply += chunk.Get("choices.0.delta.content").Str
					prompt.Add(chunk.Get("usage.prompt_tokens").Int())
					cached.Add(chunk.Get("usage.prompt_tokens_details.cached_tokens").Int())
				})
				histories[c] = append(asked, message{"assistant", reply})
				return err
			})
		}
		if err := round.Wait(); err != nil {
			return 0, err
		}
	}
	return float64(cached.Load()) / float64(prompt.Load()), nil
}
