package integration

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// keyInterval is the time between the keystrokes of a burst: 80 words a minute.
const keyInterval = 150 * time.Millisecond

// burst is the keystrokes before a pause. Each cancels the request of the one before, and the last waits for its suggestion.
type burst struct {
	kind     string
	requests []object
}

const (
	afterJump  = "after a jump"
	afterEnter = "on a new line"
	alone      = "one keystroke"
	hasty      = "after cancels"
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
			bursts = append(bursts, burst{kind, []object{keystroke(above, "", below)}})
			column := indentOf(line)
			for _, keys := range []int{1, 3, 2, 4} {
				b := burst{kind: hasty}
				if keys == 1 {
					b.kind = alone
				}
				for range keys {
					column++
					b.requests = append(b.requests, keystroke(above, line[:column], below).with(object{"seed": column}))
				}
				bursts = append(bursts, b)
			}
		}
	}
	return bursts
}

// onlyALetter keeps ik_llama.cpp from writing half a character, on which it fails.
var onlyALetter = [][]int{{64, 1000}}

// typist is one server, and what its suggestions have cost.
type typist struct {
	name string
	*server
	// plain marks ik_llama.cpp, whose /infill drops the cursor's line, and whose text on this model is noise that never ends.
	// It gets the prompt's tokens, and is made to write a letter 8 times, which is fewer tokens than the others' mean.
	plain bool
	// waits has the milliseconds from a keystroke to its suggestion, by the kind of burst. "" is all kinds.
	waits               map[string][]float64
	computed, generated int64
}

func (ty *typist) play(t *testing.T, b burst) float64 {
	route, requests, last := infillRoute, slices.Clone(b.requests), len(b.requests)-1
	for i := 0; ty.plain && i <= last; i++ {
		route, requests[i] = "/completion", object{
			"prompt": graniteInfillPrompt(t, ty.server, requests[i]), "logit_bias": onlyALetter, "n_predict": 8, "cache_prompt": true,
		}
	}
	for _, request := range requests[:last] {
		ctx, cancel := context.WithTimeout(t.Context(), keyInterval)
		if response, err := ty.send(ctx, http.MethodPost, route, request); err == nil {
			_ = response.Body.Close()
		}
		<-ctx.Done()
		cancel()
	}
	began := time.Now()
	reply := ty.ok(t, route, requests[last])
	ms := time.Since(began).Seconds() * 1000
	ty.waits[""], ty.waits[b.kind] = append(ty.waits[""], ms), append(ty.waits[b.kind], ms)
	count := func(key string) int64 { return reply.last("timings/"+key).Int() + reply.last("timings."+key).Int() }
	ty.computed, ty.generated = ty.computed+count("prompt_n"), ty.generated+count("predicted_n")
	return ms
}

// typists starts Tacho with its defaults, and its peers with the flags of llama-server's --fim-qwen-* presets.
func typists(t *testing.T, file string) []*typist {
	threads := cmp.Or(os.Getenv("THREADS"), strconv.Itoa(runtime.NumCPU()))
	args := []string{"serve", file}
	if os.Getenv("THREADS") != "" {
		args = append(args, "--set", "options.threads="+threads)
	}
	all := []*typist{{name: "tacho", server: spawn(t, tacho(t, args...)).own(t).listening(t).healthy(t)}}
	peer := func(name string, cmd *exec.Cmd, flags string) {
		if name += " " + flags; !regexp.MustCompile(os.Getenv("PEERS")).MatchString(name) {
			return
		}
		port := freePort(t)
		cmd.Args = slices.Concat(cmd.Args, []string{"-m", file, "--port", port, "-t", threads}, strings.Fields("-c 0 -b 1024 -ub 1024 "+flags))
		cmd.Dir = t.TempDir() // ik_llama.cpp leaves a log.
		s := spawn(t, cmd)
		t.Cleanup(func() { _ = cmd.Process.Kill() }) // SIGTERM can hang ik_llama.cpp.
		s.url = "http://127.0.0.1:" + port
		all = append(all, &typist{name: name, server: s.healthy(t), plain: strings.HasPrefix(name, "ik")})
	}
	peer("llama", peerTool(t, "llama-server"), "--cache-reuse 256 -fa on")
	peer("llama", peerTool(t, "llama-server"), "--cache-reuse 256 -fa off")
	if ik := os.Getenv("IK_SERVER"); ik != "" {
		peer("ik", exec.Command(ik), "-rtr -fa on")
	}
	for _, ty := range all {
		ty.waits = map[string][]float64{}
		ty.ok(t, "/completion", object{"prompt": "This pages the weights in.", "logit_bias": onlyALetter, "n_predict": 2})
	}
	return all
}

// trialBursts is how long llama-server runs with both kinds of attention.
const trialBursts = 5

func withoutSlowerLlama(all []*typist) []*typist {
	llamas := slices.DeleteFunc(slices.Clone(all), func(ty *typist) bool { return !strings.HasPrefix(ty.name, "llama") })
	if len(llamas) < 2 {
		return all
	}
	slower := slices.MaxFunc(llamas, func(a, b *typist) int { return cmp.Compare(medianWait(a.waits[""]), medianWait(b.waits[""])) })
	return slices.DeleteFunc(all, func(ty *typist) bool { return ty == slower })
}

func TestAutocompleteBenchmark(t *testing.T) {
	file := os.Getenv("TACHO_BENCH_MODEL")
	if file == "" {
		t.Skip("make bench BENCH=autocomplete runs it")
	}
	all, bursts := typists(t, file), typing(typedLines(t))
	require.Greater(t, len(all), 1, "PEERS matches no server")
	for n, b := range bursts {
		row := make([]string, len(all))
		for turn := range all {
			i := (turn + n) % len(all)
			row[i] = fmt.Sprintf("%s %.0f ms", all[i].name, all[i].play(t, b))
		}
		t.Logf("%d/%d, %s: %s", n+1, len(bursts), b.kind, strings.Join(row, ", "))
		if n+1 == trialBursts {
			all = withoutSlowerLlama(all)
		}
	}
	kinds := []string{"", alone, hasty, afterEnter, afterJump}
	rows := []string{"median ms, and over Tacho's\tall" + strings.Join(kinds, "\t") + "\tprompt tokens computed\ttokens suggested"}
	for _, ty := range all {
		row := ty.name
		for _, kind := range kinds {
			row += fmt.Sprintf("\t%.0f (%.2f)", medianWait(ty.waits[kind]), medianWait(ty.waits[kind])/medianWait(all[0].waits[kind]))
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d", row, ty.computed, ty.generated))
	}
	t.Logf("%d suggestions, whose tokens leave out those of cancelled requests\n%s", len(bursts), tabulated(rows))
}

func medianWait(waits []float64) float64 {
	sorted := slices.Sorted(slices.Values(waits))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
