package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The measurement is replaced, since a busy machine gives none. The share must then be the bytes that a token reads, at its rate.
func TestTheShareOfBandwidthFollowsFromTheWeights(t *testing.T) {
	t.Parallel()
	const speed = 1e9
	data := t.TempDir()
	s := serveIn(t, data, cpuModelBlock("m", modelFolder(t), `engine = "exl"`, "context = 2048", "kv_tokens = 65536", "draft { ngram = false }"))
	request := object{"model": "m", "prompt": "Once upon a time", "max_tokens": 24, "ignore_eos": true, "explain": true}
	s.ok(t, "/v1/completions", request.with(object{"max_tokens": 1}))
	kept, _ := filepath.Glob(filepath.Join(data, "plugins", "exl", "bandwidth", "*"))
	require.Len(t, kept, 1)
	writeFile(t, kept[0], fmt.Sprintf(`{"bytes_per_second": [%d, 5], "last": %q}`, int(speed), time.Now().Format(time.RFC3339)))
	s.ok(t, "/admin/models/unload", object{"model": "m"})

	a := s.ok(t, "/v1/completions", request)
	require.InDelta(t, speed, a.last("explain.bandwidth").Num, 0)
	weights, err := os.Stat(filepath.Join(modelFolder(t), "model.safetensors"))
	require.NoError(t, err)
	// The rate also holds the time between steps, which a busy machine can make long.
	byHand := float64(weights.Size()) * a.last("timings.predicted_per_second").Num / speed
	require.InDelta(t, 1.5, a.last("explain.bandwidth_share").Num/byHand, 0.55)

	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"),
		cpuModelBlock("a", modelFolder(t), `engine = "exl"`)+cpuModelBlock("b", modelFolder(t), `engine = "exl"`))
	o := outcomeOf(t, tacho(t, "doctor", "--config", config), "", "TACHO_DATA_DIR="+data)
	require.Len(t, regexp.MustCompile(`ok +exl .*the CPU .*the best at recent loads was 1.0 GB/s`).FindAllString(o.stdout, -1), 1, o)
}
