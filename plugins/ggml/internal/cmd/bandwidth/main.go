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

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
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
	speed, err := bandwidth.MeasureRAM(2<<30, threads, 20)
	if err != nil {
		return err
	}
	var meter bandwidth.Meter
	offload.Context{KBits: 16, VBits: 16}.Meter(&meter, header.Sizes, func(int, bool) int64 { return speed })
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\nserver\tMB a token\tGB/s\tshare of the %.1f GB/s that %d threads read\n", float64(speed)/1e9, threads)
	for _, s := range results[0].Servers {
		seconds := meter.Time(1, []int{int(s.Prompt + s.Output/2)}).Seconds()
		bytes := seconds * float64(speed)
		fmt.Fprintf(w, "%s\t%.0f\t%.1f\t%.0f%%\n", s.Name, bytes/1e6, bytes*s.Decode/1e9, 100*seconds*s.Decode)
	}
	return w.Flush()
}
