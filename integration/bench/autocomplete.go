package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tacho/tacho/integration/internal/editor"
)

// keyInterval is the time between the keystrokes of a burst: 80 words a minute.
const keyInterval = 150 * time.Millisecond

// burst is the keystrokes before a pause. Each cancels the request of the one before, and the last waits for its suggestion.
type burst struct {
	kind     string
	requests []object
}

// The kinds of burst.
const (
	anyKind      = "all"
	oneKey       = "one keystroke"
	afterCancels = "after cancels"
	afterEnter   = "on a new line"
	afterJump    = "after a jump"
)

// typing writes two lines anew at each of three places. After ten characters, the rest of a line is an accepted suggestion.
func typing(lines []string) (bursts []burst) {
	worthTyping := func(line string) bool { return len(strings.TrimSpace(line)) > 15 }
	for _, at := range []int{120, 45, 180} {
		for !worthTyping(lines[at]) || !worthTyping(lines[at+1]) {
			at++
		}
		for i, kind := range []string{afterJump, afterEnter} {
			above, line, below := lines[:at+i], lines[at+i], lines[at+2:]
			bursts = append(bursts, burst{kind, []object{editor.Keystroke(above, "", below)}})
			column := editor.Indent(line)
			for _, keys := range []int{1, 3, 2, 4} {
				b := burst{kind: afterCancels}
				if keys == 1 {
					b.kind = oneKey
				}
				for range keys {
					column++
					b.requests = append(b.requests, object(editor.Keystroke(above, line[:column], below)).with(object{"seed": column}))
				}
				bursts = append(bursts, b)
			}
		}
	}
	return bursts
}

// onlyALetter is a logit bias that keeps ik_llama.cpp from writing half a character, on which it fails.
var onlyALetter = [][]int{{64, 1000}}

// completer is one server, and what its suggestions have cost.
type completer struct {
	*server
	// waits has the milliseconds from a keystroke to its suggestion, by the kind of burst.
	waits               map[string][]float64
	computed, generated int64
}

// adapt returns the route and the requests for this server. ik_llama.cpp's /infill drops the cursor's line, and its text on
// this model is noise that never ends. So it gets the prompt's token ids, and writes a letter 8 times, which is fewer tokens
// than the others' mean.
func (c *completer) adapt(requests []object) (route string, adapted []object) {
	if !strings.HasPrefix(c.name, "ik") {
		return "/infill", requests
	}
	for _, request := range requests {
		prompt := editor.GranitePrompt(request, func(text any, control bool) []any {
			return c.post("/tokenize", object{"content": text, "parse_special": control}).Get("tokens").Value().([]any)
		})
		adapted = append(adapted, object{"prompt": prompt, "logit_bias": onlyALetter, "n_predict": 8, "cache_prompt": true})
	}
	return "/completion", adapted
}

func (c *completer) play(b burst) (ms float64) {
	route, requests := c.adapt(b.requests)
	last := len(requests) - 1
	for _, request := range requests[:last] {
		ctx, cancel := context.WithTimeout(interrupted, keyInterval)
		_, _ = c.do(ctx, http.MethodPost, route, request)
		<-ctx.Done()
		cancel()
	}
	began := time.Now()
	reply := c.post(route, requests[last])
	ms = time.Since(began).Seconds() * 1000
	c.waits[anyKind], c.waits[b.kind] = append(c.waits[anyKind], ms), append(c.waits[b.kind], ms)
	count := func(key string) int64 { return reply.Get("timings/"+key).Int() + reply.Get("timings."+key).Int() }
	c.computed, c.generated = c.computed+count("prompt_n"), c.generated+count("predicted_n")
	return ms
}

// trialBursts is how long llama-server runs with both kinds of attention.
const trialBursts = 5

func withoutSlowerLlama(all []*completer) []*completer {
	llamas := slices.DeleteFunc(slices.Clone(all), func(c *completer) bool { return !strings.HasPrefix(c.name, "llama") })
	if len(llamas) < 2 {
		return all
	}
	slower := slices.MaxFunc(llamas, func(a, b *completer) int { return cmp.Compare(median(a.waits[anyKind]), median(b.waits[anyKind])) })
	return slices.DeleteFunc(all, func(c *completer) bool { return c == slower })
}

// autocomplete gives Tacho its defaults, and its peers the flags of llama-server's --fim-qwen-* presets.
func autocomplete() {
	var servers group
	defer servers.stop()
	model, preset := published(graniteTools, "Q8_0"), strings.Fields("-c 0 -b 1024 -ub 1024")
	servers.start(tacho(model))
	servers.start(available(
		llama(model, "--cache-reuse 256 -fa on", preset...), llama(model, "--cache-reuse 256 -fa off", preset...), ik(model, "-rtr -fa on", preset...),
	)...)
	var all []*completer
	for _, s := range servers {
		s.post("/completion", object{"prompt": "This pages the weights in.", "logit_bias": onlyALetter, "n_predict": 2})
		all = append(all, &completer{server: s, waits: map[string][]float64{}})
	}
	bursts := typing(editor.Lines())
	for n, b := range bursts {
		row := make([]string, len(all))
		for i, c := range rotated(all, n) {
			row[i] = fmt.Sprintf("%s %.0f ms", c.name, c.play(b))
		}
		printf("%d/%d, %s: %s", n+1, len(bursts), b.kind, strings.Join(row, ", "))
		if n+1 == trialBursts {
			all = withoutSlowerLlama(all)
		}
	}
	kinds := []string{anyKind, oneKey, afterCancels, afterEnter, afterJump}
	rows := []string{"median ms, and over Tacho's\t" + strings.Join(kinds, "\t") + "\tprompt tokens computed\ttokens suggested"}
	for _, c := range all {
		row := c.name
		for _, kind := range kinds {
			row += fmt.Sprintf("\t%.0f (%.2f)", median(c.waits[kind]), median(c.waits[kind])/median(all[0].waits[kind]))
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d", row, c.computed, c.generated))
	}
	printTable(rows)
	printf("The counts leave out cancelled requests.")
}
