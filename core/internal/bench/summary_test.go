package bench

import (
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
			elapsed: d, decode: d / 2,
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
w (seconds; runs: 3)
server  median  min-max    ratio  decode/s  prompt  output  cached  drafted  accepted  timings gap
ours    2.00    2.00-4.00  -      100.00    40      101     0       9        6         2020.0 ms (50.50%)
slow    8.00    5.00-9.00  4.000  25.00     40      101     -       -        -         -
fast    1.00    1.00-1.00  0.500  200.00    40      101     -       -        -         -
ours is 0.500x as fast as the best other, fast
`, out.String())

	rates := summarize("w", tokensPerSecond, targets, runs)
	require.Equal(t, 50.5, rates.Servers[0].Median)
	require.Equal(t, 4.0, *rates.Servers[1].Ratio)
	require.Equal(t, 0.5, rates.RatioToBest)
}

func TestPrefillCountsOnlyWhatWasComputed(t *testing.T) {
	require.Equal(t, 15.0, took(`{"cache_n":10}`, 2)[0].value(promptPerSecond))
}

func TestMedianOfAnEvenNumber(t *testing.T) {
	require.Equal(t, 2.5, median([]float64{9, 2, 3, 1}))
}
