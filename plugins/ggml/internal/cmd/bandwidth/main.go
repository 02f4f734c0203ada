// Command bandwidth measures how fast this machine reads its memory, and gives the decoding speeds in the JSON of
// `tacho bench` as shares of that.
//
//	bandwidth -threads N MODEL.gguf <RESULTS.json
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"text/tabwriter"

	"github.com/tacho/tacho/plugins/internal/format/gguf"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/sdk"
)

type comparison struct {
	Servers []struct {
		Name   string  `json:"name"`
		Decode float64 `json:"decode_tokens_per_second"`
		Prompt float64 `json:"prompt_tokens"`
		Output float64 `json:"output_tokens"`
	} `json:"servers"`
}

func main() {
	threads := flag.Int("threads", 1, "the threads that read")
	flag.Parse()
	if err := run(flag.Arg(0), *threads); err != nil {
		log.Fatal(err)
	}
}

func run(path string, threads int) error {
	var results []comparison
	if err := json.NewDecoder(os.Stdin).Decode(&results); err != nil {
		return err
	}
	if len(results) == 0 || threads < 1 {
		return errors.New("it takes a workload's results, and at least one thread")
	}
	header, err := checkpoint.Inspect(sdk.Source{Path: path})
	if err != nil {
		return err
	}
	active, err := activeShare(path)
	if err != nil {
		return err
	}
	bandwidth := readBandwidth(threads)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\nserver\tMB a token\tGB/s\tshare of the %.1f GB/s that %d threads read\n", bandwidth/1e9, threads)
	for _, s := range results[0].Servers {
		bytes := bytesPerToken(header.Sizes, active, s.Prompt+s.Output/2)
		fmt.Fprintf(w, "%s\t%.0f\t%.1f\t%.0f%%\n", s.Name, bytes/1e6, bytes*s.Decode/1e9, 100*bytes*s.Decode/bandwidth)
	}
	return w.Flush()
}

// activeShare is the share of a layer's experts that a token uses.
func activeShare(path string) (float64, error) {
	f, err := gguf.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return float64(f.KeyValue("expert_used_count").Uint()) / float64(max(f.KeyValue("expert_count").Uint(), 1)), nil
}

// bytesPerToken is what one stream's step reads, with that many tokens in a 16-bit cache. Of the embeddings it reads
// only a row, unless they are the head too.
func bytesPerToken(m offload.Model, activeShare, tokens float64) float64 {
	bytes := float64(m.Output)
	for _, l := range m.Layers {
		bytes += float64(l.Weights) + activeShare*float64(l.Experts)
		for _, cache := range l.Caches {
			bytes += 2 * float64(cache.K+cache.V) * tokens
		}
	}
	return bytes
}
