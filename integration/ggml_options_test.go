package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOptionsMeanWhatTheyDoOnLlamaServer(t *testing.T) {
	t.Parallel()
	home, prompt := newCacheHome(t, nil), ordinaryTokens(1, 200)
	var file string
	var rows []logprobRow
	for _, each := range [][2]string{
		{"-b 48 -ub 16", "batch=48 micro_batch=16"},
		{"--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 128", "rope_scaling=yarn rope_scale=4 rope_original_context=128"},
		{"--rope-scaling yarn --rope-scale 4", "rope_scaling=yarn rope_scale=4"},
		{"--rope-scale 4", "rope_scale=4"},
		{"--rope-freq-base 500", "rope_freq_base=500"},
	} {
		c, err := startComparison(t, "llama-dense", strings.Fields(each[0])...)
		require.NoError(t, err)
		row := c.expected(t, prompt)
		for _, other := range rows {
			require.Greater(t, row.distanceTo(other), 3*architectureTolerance, "%s changes nothing", each[0])
		}
		if rows = append(rows, row); file == "" {
			file = c.file
		}
		c.file = file
		settings := []string{"context=512", "cache.disk=1GB"}
		for option := range strings.FieldsSeq(each[1]) {
			settings = append(settings, "options."+option)
		}
		c.serve(t, home, settings...)
		require.Zero(t, c.ask(t, each[1], prompt).cached, "the disk has the same prompt, at other positions")
		c.ours.stop()
		c.peer.stop()
	}
}
