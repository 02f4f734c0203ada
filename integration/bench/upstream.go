package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

// This file measures the upstream engine. The client, Tacho and the upstreams share the machine's cores.

// proxy is a Tacho in front of those servers.
func proxy(routing string, upstreams group) recipe {
	var urls []string
	for _, s := range upstreams {
		urls = append(urls, s.url)
	}
	return tachoWithConfig(fmt.Sprintf(`model "m" {
		engine  = "upstream"
		preload = true
		options {
			urls    = %s
			routing = %q
		}
	}`, must(json.Marshal(urls)), routing)).named("through Tacho")
}

var question = object{"messages": user(strings.Repeat("Tell me more about the canal. ", 70))}

func upstreamLatency() {
	const warmUp, requests = 50, 1000
	var servers group
	defer servers.stop()
	servers.start(mock())
	servers.start(proxy("prefix", servers))
	var waits [2][]float64
	for range warmUp + requests {
		for i, s := range servers {
			// The pause lets every process fall asleep, as between real requests.
			time.Sleep(2 * time.Millisecond)
			var first time.Duration
			sent := time.Now()
			check(s.stream(interrupted, question, 2, func(chunk []byte) {
				if first == 0 && bytes.Contains(chunk, []byte(mockToken)) {
					first = time.Since(sent)
				}
			}))
			waits[i] = append(waits[i], first.Seconds()*1e3)
		}
	}
	for _, percent := range []int{50, 99} {
		direct, through := percentile(waits[0][warmUp:], percent), percentile(waits[1][warmUp:], percent)
		printf("first token, p%d: %.2f ms direct, %.2f ms through Tacho, %.2f ms added", percent, direct, through, through-direct)
	}
}

func upstreamRelay() {
	const streams, chunks = 256, 1000
	var servers group
	defer servers.stop()
	servers.start(mock())
	servers.start(proxy("prefix", servers))
	var rates [2][]float64
	for range runs {
		for i, s := range servers {
			var (
				all      errgroup.Group
				received atomic.Int64
			)
			began := time.Now()
			for range streams {
				all.Go(func() error {
					return s.stream(interrupted, question, chunks, func(chunk []byte) { received.Add(int64(bytes.Count(chunk, []byte(mockToken)))) })
				})
			}
			if check(all.Wait()); received.Load() != streams*chunks {
				failf("%d chunks were sent and %d arrived", streams*chunks, received.Load())
			}
			rates[i] = append(rates[i], streams*chunks/time.Since(began).Seconds())
		}
	}
	for i, s := range servers {
		printf("chunks/s over %d streams, %s: %s", streams, s.name, spread(rates[i], 0))
	}
}

func upstreamRouting() {
	single := cachedShare(1, "prefix")
	printf("cached share of the prompts, on one replica: %.1f%%", 100*single)
	for _, routing := range []string{"prefix", "round-robin"} {
		share := cachedShare(4, routing)
		printf("on 4 replicas, with %s routing: %.1f%%, which is %.0f%% of that", routing, 100*share, 100*share/single)
	}
}

// cachedShare returns the share of all prompt tokens that were cached. Each call asks the same questions in the same order.
func cachedShare(replicas int, routing string) float64 {
	const chats, turns, atOnce = 12, 5, 4
	// The replicas divide these among them.
	const allSlots, allKVTokens = 16, 8192
	var servers group
	defer servers.stop()
	for range replicas {
		servers.start(slots{smolLM2Small + ":Q4_0", allSlots / replicas, 512}.draftingTacho("options.threads=1", fmt.Sprint("kv_tokens=", allKVTokens/replicas)))
	}
	front := servers.start(proxy(routing, servers))

	random := rand.New(rand.NewPCG(1, 1))
	histories := slices.Repeat([][]object{{message("system", "You are a guide to the canals of England. Answer briefly, and say when you do not know.")}}, chats)
	var prompt, cached atomic.Int64
	for range turns {
		var round errgroup.Group
		round.SetLimit(atOnce)
		// In a fixed order, round-robin would send each chat to the same replica by accident.
		for _, c := range random.Perm(chats) {
			asked := slices.Concat(histories[c], user(words(random, 30)+"?"))
			round.Go(func() error {
				var reply string
				err := front.stream(interrupted, object{"messages": asked}, 8, func(chunk []byte) {
					reply += gjson.GetBytes(chunk, "choices.0.delta.content").Str
					prompt.Add(gjson.GetBytes(chunk, "usage.prompt_tokens").Int())
					cached.Add(gjson.GetBytes(chunk, "usage.prompt_tokens_details.cached_tokens").Int())
				})
				histories[c] = append(asked, message("assistant", reply))
				return err
			})
		}
		check(round.Wait())
	}
	return float64(cached.Load()) / float64(prompt.Load())
}
