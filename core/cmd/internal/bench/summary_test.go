package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// took makes one-request runs of 101 tokens, which decode for half of their seconds.
func took(timings string, durations ...time.Duration) []run {
	var runs []run
	for _, d := range durations {
		d *= time.Second
		runs = append(runs, run{elapsed: d, replies: []reply{{
			elapsed: d, wait: d / 2, decode: d / 2,
			usage: gjson.Parse(`{"prompt_tokens":40,"completion_tokens":101}`), timings: gjson.Parse(timings),
		}}})
	}
	return runs
}

func TestSummary(t *testing.T) {
	targets := []target{{name: "ours"}, {name: "slow"}, {name: "fast"}}
	runs := [][]run{
		took(`{"queue_ms":10,"prompt_ms":990,"predicted_ms":980,"cache_n":0,"draft_n":9,"draft_n_accepted":6}`, 2, 4, 2),
		took(`{"prompt_ms":1,"predicted_ms":1}`, 8, 5, 9),
		took(``, 1, 1, 1),
	}
	var out strings.Builder
	require.NoError(t, summarize("w", seconds, targets, runs).print(&out))
	require.Equal(t, `
w (seconds)
server  runs  median  min-max    ratio  decode/s  prompt  output  cached  drafted  accepted  timings gap
ours    3     2.00    2.00-4.00  -      100.00    40      101     0       9        6         2020.0 ms (50.50%)
slow    3     8.00    5.00-9.00  4.000  25.00     40      101     -       -        -         -
fast    3     1.00    1.00-1.00  0.500  200.00    40      101     -       -        -         -
ours is 0.500x as fast as the best other, fast
`, out.String())

	rates := summarize("w", tokensPerSecond, targets, runs)
	require.Equal(t, 50.5, rates.Servers[0].Median)
	require.Equal(t, 4.0, *rates.Servers[1].Ratio)
	require.Equal(t, 0.5, rates.RatioToBest)
}

func TestOneRequestGivesPrefillAndDecoding(t *testing.T) {
	r := took(`{"cache_n":10}`, 4)[0]
	require.Equal(t, 15.0, r.value(promptPerSecond), "the 30 tokens that were computed, in the 2 s to the first token")
	require.Equal(t, 50.0, r.value(decodePerSecond))
}

func TestOnlyServersFarBehindInEveryFigureAreDropped(t *testing.T) {
	ran := func(wait, decode time.Duration) []run {
		runs := took(``, 1)
		runs[0].replies[0].wait, runs[0].replies[0].decode = wait, decode
		return runs
	}
	s, w := runner{dropBelow: 0.8}, workload{metric: promptPerSecond, second: decodePerSecond}
	others := [][]run{ran(10, 30), ran(30, 10), ran(13, 13), ran(12, 99), slices.Concat(ran(99, 99), ran(99, 11))}
	for _, first := range [][]run{ran(1, 1), ran(99, 99)} {
		require.Equal(t, []int{0, 1, 2, 4, 5}, s.remainingServers(w, append([][]run{first}, others...)))
	}
	require.Equal(t, []int{0, 2}, s.remainingServers(workload{metric: seconds}, [][]run{took(``, 9), took(``, 2), took(``, 1)}))
}

func TestMedianOfAnEvenNumber(t *testing.T) {
	require.Equal(t, 2.5, median([]float64{9, 2, 3, 1}))
}
