//go:build full

package integration

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// It is not parallel, so that the time in its log is the quantizer's alone. Run it by itself for the memory:
// a child's peak starts at its parent's.
func TestQuantizeTheRealModel(t *testing.T) {
	out, began := filepath.Join(t.TempDir(), "exl3"), time.Now()
	cmd := tacho(t, "quantize", modelOnHub(t), "--bits", "4", "--out", out)
	succeed(t, cmd)
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	t.Logf("quantizing took %v, and at most %d MB", time.Since(began).Round(time.Second), peak/1e6)
	require.Less(t, peak, int64(4e9))

	text, err := exec.Command("bench/heldout.sh").Output()
	require.NoError(t, err)
	stdout, stderr, err := evaluate(t, string(text), out, modelFolder(t)+":Q4_0", "--reference", modelFolder(t), "--json")
	require.NoError(t, err, stderr)
	t.Log(stdout)
	ours, theirs, _ := strings.Cut(stdout, "\n")
	require.Less(t, gjson.Get(ours, "kl_divergence").Num, gjson.Get(theirs, "kl_divergence").Num/3)

	// A reply is sensible if the original model finds it about as likely as its own.
	question := object{"messages": user("Why is the sky blue?"), "max_tokens": 60, "temperature": 0}
	reply := onEXL3.serveSource(t, out, "context=256").ok(t, chatRoute, question).content(0)
	t.Log(reply)
	perplexity := func(text string) float64 {
		stdout, stderr, err := evaluate(t, "Why is the sky blue?\n"+text, modelFolder(t), "--engine", "exl", "--json")
		require.NoError(t, err, stderr)
		return gjson.Get(stdout, "perplexity").Num
	}
	require.Less(t, perplexity(reply), 2*perplexity(onEXL.shared(t).ok(t, chatRoute, question).content(0)))
}
