package main

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

const freeModel = "model \"m\" {\nengine = \"free\"\npreload = true\n}\n"

// requests sends short chats as fast as they are answered, with the log and the history on. The clock runs until the
// history has them all. The client and the engine share the server's cores.
func requests(r *rig) error {
	const runs, clients, each = 3, 64, 500
	if err := r.serve(freeModel); err != nil {
		return err
	}
	var rates []float64
	for run := 1; run <= runs; run++ {
		var group errgroup.Group
		began := time.Now()
		for client := range clients {
			group.Go(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					body := fmt.Sprintf(`{"messages":[{"role":"user","content":"Hello %d, %d, %d"}]}`, run, client, i)
					_, err = r.do(http.MethodPost, "/v1/chat/completions", body)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		stats, err := r.do(http.MethodGet, "/v1/stats", "")
		if err != nil {
			return err
		} else if kept := gjson.GetBytes(stats, "total.outcomes.ok").Int(); kept != int64(run*clients*each) {
			return fmt.Errorf("the history has %d of %d requests", kept, run*clients*each)
		}
		rates = append(rates, clients*each/time.Since(began).Seconds())
	}
	slices.Sort(rates)
	fmt.Printf("%.0f requests/s (%.0f to %.0f), over %d runs of %d from %d clients\n", rates[runs/2], rates[0], rates[runs-1], runs, clients*each, clients)
	return nil
}
