package main

import (
	"bytes"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"
)

// swap times whole requests that each find the other model loaded. The engine's own load takes no time, so all of it
// is the server's: starting a process, the handshake, Inspect, the old engine's exit, and the template's trials.
func swap(r *rig) error {
	const swaps = 100
	template, err := filepath.Abs("integration/testdata/agent.jinja")
	if err != nil {
		return err
	}
	hcl := "max_loaded = 1\n"
	for model := range 2 {
		hcl += fmt.Sprintf("model \"m%d\" {\nengine = \"free\"\nchat_template = %q\n}\n", model, template)
	}
	if err := r.serve(hcl); err != nil {
		return err
	}
	var swapping, loaded []float64
	// The first load evicts nothing, and is left out.
	for i := range swaps + 1 {
		for _, times := range []*[]float64{&swapping, &loaded} {
			sent := time.Now()
			body := fmt.Sprintf(`{"model":"m%d","messages":[{"role":"user","content":"Hello"}]}`, i%2)
			if _, err := r.do(http.MethodPost, "/v1/chat/completions", body); err != nil {
				return err
			} else if i > 0 {
				*times = append(*times, time.Since(sent).Seconds()*1e3)
			}
		}
	}
	metrics, err := r.do(http.MethodGet, "/metrics", "")
	if err != nil {
		return err
	} else if want := fmt.Sprintf("tacho_model_unloads_total{model=\"m0\",reason=\"evicted\"} %d\n", swaps/2); !bytes.Contains(metrics, []byte(want)) {
		return fmt.Errorf("the models were not swapped: the metrics lack %s", want)
	}
	slices.Sort(swapping)
	slices.Sort(loaded)
	fmt.Printf("a request with a swap, over %d: %.0f ms at the median, %.0f ms at p90, %.0f ms at most; without, %.1f ms\n",
		swaps, swapping[swaps/2], swapping[swaps*9/10], swapping[swaps-1], loaded[swaps/2])
	return nil
}
