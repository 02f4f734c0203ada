//go:build full

package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/history/historytest"
	"github.com/tacho/tacho/core/report"
)

// TestAMillionRows logs the server's CPU time for what a dashboard asks, and holds it far below that of reading the rows.
func TestAMillionRows(t *testing.T) {
	const rows = 1_000_000
	for _, span := range []time.Duration{10 * time.Minute, 24 * time.Hour} {
		t.Run(span.String(), func(t *testing.T) {
			random, now, dataDir := rand.New(rand.NewPCG(3, 4)), time.Now(), t.TempDir()
			store := openStore(t, dataDir, rows)
			historytest.Fill(t, store, fillersAdmin, rows, func(i int) report.Record {
				return historytest.RandomRecord(random, i, now.Add(-span/rows*time.Duration(rows-i)), "key0", "key1", "key2")
			})
			stats, err := store.Stats(t.Context(), fillersAdmin, history.Filter{}, 0)
			require.NoError(t, err)
			require.EqualValues(t, rows, stats.Total.Requests)
			t.Logf("%d MB", len(historyBytes(t, dataDir))/1e6)

			s := serveIn(t, dataDir, scriptedModel(t)+adminKey("key0", "key0")+plainKey("key1", "key1")+plainKey("key2", "key2"))
			since := func(d time.Duration) string { return fmt.Sprint("stats?since=", now.Add(-d).Unix()) }
			for _, query := range []string{
				"stats", since(5*time.Minute) + "&step=5", since(time.Hour) + "&step=60", since(24*time.Hour) + "&step=1440",
				"requests?limit=1000", "requests?outcome=crashed", "requests?key=key1&outcome=crashed", "requests?model=model1&after=" + fmt.Sprintf("%032x", 500),
			} {
				before := cpuTime(t, []int{s.cmd.Process.Pid})
				s.fetch(t, "/v1/"+query, asKey("key0")...)
				spent := cpuTime(t, []int{s.cmd.Process.Pid}) - before
				t.Log(query, spent)
				require.Less(t, spent, 2*time.Second)
			}
		})
	}
}

var fillersAdmin = history.Caller{Key: "key0", Admin: true}

// openStore opens the history in dataDir as a server would, so that a test can write records at the times that it needs.
func openStore(t *testing.T, dataDir string, limit int) *history.Store {
	c := &config.Config{
		DataDir: dataDir, History: config.History{MaxRequests: limit}, Identity: config.Identity{Name: "filler"},
		Keys: map[string]config.Key{"key0": {Secret: "key0", Admin: true}, "key1": {Secret: "key1"}, "key2": {Secret: "key2"}},
	}
	store := history.Open(c, report.NewMetrics(), hclog.Default())
	t.Cleanup(store.Close)
	return store
}
