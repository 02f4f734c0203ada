package integration

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// contender is a server in TestFairBenchmark, and its figures by name, one for each run.
type contender struct {
	name    string
	start   func(*testing.T) *server
	figures map[string][]float64
}

func (c *contender) note(figure string, value float64) {
	fmt.Printf("%s, %s: %.3f\n", c.name, figure, value)
	c.figures[figure] = append(c.figures[figure], value)
}

// TestFairBenchmark measures how keys share a model. docs/reference/bench.md has the method.
func TestFairBenchmark(t *testing.T) {
	file := os.Getenv("TACHO_BENCH_MODEL")
	if file == "" {
		t.Skip("make bench BENCH=fair runs it")
	}
	all := contenders(t, file)
	for run := range int(number(t, cmp.Or(os.Getenv("RUNS"), "3"))) {
		for i := range all {
			c := all[(i+run)%len(all)]
			for _, work := range []struct {
				name    string
				measure func(*testing.T, *contender)
			}{{"chat", chatBeside("chat", ordinary, 500)}, {"readers", chatBeside("readers", reading, 32)}, {"alike", twoKeysAlike}, {"unlike", twoKeysUnlike}} {
				if regexp.MustCompile(os.Getenv("WORK")).MatchString(work.name) {
					t.Run(fmt.Sprint(work.name, "/", c.name), func(t *testing.T) { work.measure(t, c) })
				}
			}
		}
	}
	for _, figure := range slices.Sorted(maps.Keys(all[0].figures)) {
		fmt.Println(figure)
		for _, c := range all {
			values := slices.Sorted(slices.Values(c.figures[figure]))
			fmt.Printf("  %-30s %10.3f (%.3f to %.3f)\n", c.name, values[len(values)/2], values[0], values[len(values)-1])
		}
	}
}

func contenders(t *testing.T, file string) (all []*contender) {
	threads := cmp.Or(os.Getenv("THREADS"), strconv.Itoa(runtime.NumCPU()))
	add := func(name string, start func(*testing.T) *server) {
		if len(all) == 0 || regexp.MustCompile(os.Getenv("PEERS")).MatchString(name) {
			all = append(all, &contender{name, start, map[string][]float64{}})
		}
	}
	config := writeFile(t, t.TempDir()+"/tacho.hcl", fmt.Sprintf(`
		key "a" { secret = "secret-of-the-key-a" }
		key "b" { secret = "secret-of-the-key-b" }
		model "m" {
			source   = %q
			context  = 2048
			parallel = 8
			preload  = true
			draft { ngram = false }
			options { threads = %s }
		}`, file, threads))
	for _, build := range [][2]string{{"tacho", inRepository("bin", "tacho")}, {"other tacho", os.Getenv("OTHER_TACHO")}} {
		if build[1] != "" {
			add(build[0], func(t *testing.T) *server {
				// Builds may not read each other's history, but share the runtime.
				data := t.TempDir()
				require.NoError(t, os.Symlink(inRepository(".cache", "data", "plugins"), data+"/plugins"))
				cmd := tacho(t, "serve", "--config", config)
				cmd.Path, cmd.Args[0], cmd.Env = build[1], build[1], append(cmd.Env, "TACHO_DATA_DIR="+data)
				return spawn(t, cmd).own(t).listening(t).healthy(t)
			})
		}
	}
	add("llama", func(t *testing.T) *server {
		port := freePort(t)
		flags := strings.Fields("-c 16384 -np 8 -no-kvu -fa on --threads-http 600 -t " + threads + " --port " + port)
		s := spawn(t, peerTool(t, "llama-server", append(flags, "-m", file)...)).own(t)
		t.Cleanup(func() { _ = s.cmd.Process.Kill() }) // It would first answer all that is queued.
		// It closes a connection after a stream, without saying so.
		s.url, s.client = "http://127.0.0.1:"+port, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		return s.healthy(t)
	})
	return all
}

// Tokens in and out, in SmolLM2's tokens and without the template's.
var ordinary, reading, writing = shape{128, 64}, shape{1000, 8}, shape{16, 256}

const (
	settling = 3 * time.Second
	window   = 12 * time.Second
	chatting = 20 * time.Second
)

func chatBeside(name string, size shape, clients int) func(*testing.T, *contender) {
	return func(t *testing.T, c *contender) {
		s := c.start(t)
		idle, _ := chatFor(t, s, 0, chatting/2)
		flood := startFlood(t, s, "a", size, clients)
		time.Sleep(settling)
		before, began := flood.tokens(), time.Now()
		waits, chatted := chatFor(t, s, 1, chatting)
		c.note(name+": tokens/s in all", float64(flood.tokens()-before+chatted)/time.Since(began).Seconds())
		c.note(name+": turns beside the flood", float64(len(waits)))
		c.note(name+": first token at p95, idle (ms)", p95(idle))
		c.note(name+": first token at p95, beside the flood (ms)", p95(waits))
		c.note(name+": first token at p95, over the idle one", p95(waits)/p95(idle))
	}
}

// chatFor has conversations of 8 turns, with pauses. It returns the milliseconds to each first token, and the tokens computed.
func chatFor(t *testing.T, s *server, seed uint64, d time.Duration) (waits []float64, tokens int64) {
	random := rand.New(rand.NewPCG(seed, 1))
	system := []object{{"role": "system", "content": words(rand.New(rand.NewPCG(1, 2)), 200)}}
	if seed == 0 {
		_, err := streamReply(t.Context(), s, "b", slices.Concat(system, user("Hello")), 2, func(int) {})
		require.NoError(t, err)
	}
	var messages []object
	for began := time.Now(); time.Since(began) < d; time.Sleep(time.Duration(100+random.IntN(300)) * time.Millisecond) {
		if len(waits)%8 == 0 {
			messages = system
		}
		messages = slices.Concat(messages, user(words(random, 25)))
		asked, turn := time.Now(), len(waits)
		reply, err := streamReply(t.Context(), s, "b", messages, 24, func(n int) {
			if tokens += int64(n); len(waits) == turn {
				waits = append(waits, time.Since(asked).Seconds()*1000)
			}
		})
		require.NoError(t, err)
		messages = append(messages, object{"role": "assistant", "content": reply})
	}
	return waits, tokens
}

func p95(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*95+99)/100-1]
}

func twoKeysAlike(t *testing.T, c *contender) {
	s := c.start(t)
	rates := tokenRates(startFlood(t, s, "a", ordinary, 64), startFlood(t, s, "b", ordinary, 16))
	c.note("alike: share of the key with less queued", rates[1]/(rates[0]+rates[1]))
	c.note("alike: tokens/s in all", rates[0]+rates[1])
}

// twoKeysUnlike takes a key's compute to be its speed as a part of the speed that it has alone.
func twoKeysUnlike(t *testing.T, c *contender) {
	var alone [2]float64
	for i, work := range []shape{reading, writing} {
		t.Run("alone", func(t *testing.T) { alone[i] = tokenRates(startFlood(t, c.start(t), "a", work, 16))[0] })
	}
	s := c.start(t)
	rates := tokenRates(startFlood(t, s, "a", reading, 16), startFlood(t, s, "b", writing, 16))
	reader, writer := rates[0]/alone[0], rates[1]/alone[1]
	c.note("unlike: share of the key that reads", reader/(reader+writer))
	c.note("unlike: both speeds, as parts of those alone", reader+writer)
	c.note("unlike: tokens/s of the reader alone", alone[0])
	c.note("unlike: tokens/s of the writer alone", alone[1])
}

func tokenRates(floods ...*flood) []float64 {
	time.Sleep(settling)
	rates, began := make([]float64, len(floods)), time.Now()
	for i, f := range floods {
		rates[i] = -float64(f.tokens())
	}
	time.Sleep(window)
	for i, f := range floods {
		rates[i] = (rates[i] + float64(f.tokens())) / time.Since(began).Seconds()
	}
	return rates
}
