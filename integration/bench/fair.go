package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"
)

// This file measures how two API keys share one model.

var (
	ordinary   = requestSize{in: 128, out: 64}
	longPrompt = requestSize{in: 1000, out: 8}
	longReply  = requestSize{in: 16, out: 256}
)

const (
	keyA, keyB = "secret-of-the-key-a", "secret-of-the-key-b"

	settleFor  = 3 * time.Second
	measureFor = 12 * time.Second
	chatFor    = 20 * time.Second
)

// figures are the named results of one run.
type figures map[string]float64

// compareSharing measures Tacho and llama-server in turn. measure starts a fresh server from the recipe.
func compareSharing(measure func(recipe) figures) {
	model := published(smolLM2Small, "Q4_K_M")
	recipes := append([]recipe{tachoWithConfig(fmt.Sprintf(`
		key "a" { secret = %q }
		key "b" { secret = %q }
		model "m" {
			source   = %q
			context  = 2048
			parallel = 8
			preload  = true
			draft { ngram = false }
			options { threads = %d }
		}`, keyA, keyB, must(filepath.Abs(model)), threads))},
		available(slots{model, 8, 2048}.llama("-no-kvu -fa on --threads-http 600")...)...)
	results := map[string][][]float64{}
	for run := range runs {
		for i, r := range rotated(recipes, run) {
			for name, value := range measure(r) {
				printf("%s: %s: %.2f", r.name, name, value)
				if results[name] == nil {
					results[name] = make([][]float64, len(recipes))
				}
				results[name][i] = append(results[name][i], value)
			}
		}
	}
	rows := []string{""}
	for _, r := range recipes {
		rows[0] += "\t" + r.name
	}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		row := name
		for _, values := range results[name] {
			row += "\t" + spread(values, 2)
		}
		rows = append(rows, row)
	}
	printTable(rows)
}

func fairChat() { compareSharing(chatBeside(ordinary, 500)) }

func fairReaders() { compareSharing(chatBeside(longPrompt, 32)) }

// chatBeside has one key chat, first alone and then while the other's clients keep the server busy.
func chatBeside(size requestSize, clients int) func(recipe) figures {
	return func(r recipe) figures {
		s := r.start()
		defer s.stop()
		chatter := s.withKey(keyB)
		system := []object{message("system", words(rand.New(rand.NewPCG(1, 2)), 200))}
		must(countedReply(interrupted, chatter, slices.Concat(system, user("Hello")), 2, func(int64) {}))
		idle, _ := chat(chatter, system, 0, chatFor/2)

		others := startLoad(s.withKey(keyA), size, clients)
		defer others.stop()
		time.Sleep(settleFor)
		before, began := others.tokens.Load(), time.Now()
		busy, chatted := chat(chatter, system, 1, chatFor)
		return figures{
			"tokens/s in all":                      float64(others.tokens.Load()-before+chatted) / time.Since(began).Seconds(),
			"turns under load":                     float64(len(busy)),
			"first token at p95, idle, ms":         percentile(idle, 95),
			"first token at p95, loaded, ms":       percentile(busy, 95),
			"first token at p95, loaded over idle": percentile(busy, 95) / percentile(idle, 95),
		}
	}
}

// chat has conversations of 8 turns, with pauses. It returns the milliseconds to each first token, and the tokens computed.
func chat(s *server, system []object, seed uint64, d time.Duration) (waits []float64, tokens int64) {
	random := rand.New(rand.NewPCG(seed, 1))
	var messages []object
	for began := time.Now(); time.Since(began) < d; time.Sleep(time.Duration(100+random.IntN(300)) * time.Millisecond) {
		if len(waits)%8 == 0 {
			messages = system
		}
		messages = slices.Concat(messages, user(words(random, 25)))
		asked, turn := time.Now(), len(waits)
		reply := must(countedReply(interrupted, s, messages, 24, func(n int64) {
			if tokens += n; len(waits) == turn {
				waits = append(waits, time.Since(asked).Seconds()*1000)
			}
		}))
		messages = append(messages, message("assistant", reply))
	}
	return waits, tokens
}

func fairAlike() {
	compareSharing(func(r recipe) figures {
		rates := tokenRates(r, keyLoad{keyA, ordinary, 64}, keyLoad{keyB, ordinary, 16})
		return figures{"share of the key with less queued": rates[1] / sum(rates), "tokens/s in all": sum(rates)}
	})
}

// fairUnlike takes a key's share of compute to be its speed as a fraction of the speed that it has alone.
func fairUnlike() {
	compareSharing(func(r recipe) figures {
		reader, writer := keyLoad{keyA, longPrompt, 16}, keyLoad{keyB, longReply, 16}
		alone := slices.Concat(tokenRates(r, reader), tokenRates(r, writer))
		shares := ratios(tokenRates(r, reader, writer), alone)
		return figures{
			"share of the key with long prompts": shares[0] / sum(shares), "both speeds, as fractions of those alone": sum(shares),
			"tokens/s of long prompts alone": alone[0], "tokens/s of long replies alone": alone[1],
		}
	})
}

// keyLoad is the work of one key's clients.
type keyLoad struct {
	key     string
	size    requestSize
	clients int
}

// tokenRates runs the keys' clients together on a fresh server, and returns each key's tokens a second.
func tokenRates(r recipe, keys ...keyLoad) (rates []float64) {
	s := r.start()
	defer s.stop()
	var loads []*load
	for _, k := range keys {
		l := startLoad(s.withKey(k.key), k.size, k.clients)
		defer l.stop()
		loads = append(loads, l)
	}
	time.Sleep(settleFor)
	for _, l := range loads {
		l.tokens.Store(0)
	}
	began := time.Now()
	time.Sleep(measureFor)
	for _, l := range loads {
		rates = append(rates, float64(l.tokens.Load())/time.Since(began).Seconds())
	}
	return rates
}
