package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// This file compares the ggml engine's CPU kernels with the peers', on the files that FILES names.

const defaultFiles = "smol:Q4_K_M smol:IQ4_XS granite:Q4_K_M smol:Q4_0"

func cpuSingle() { cpuSpeed(defaultFiles, "prefill-decode", 1, 768) }

func cpuStreams() { cpuSpeed(defaultFiles, "streams", 8, 256) }

func cpuLong() { cpuSpeed("smol:Q4_K_M", "decode-8k", 1, 8192) }

// repoAndQuant reads an entry of FILES.
func repoAndQuant(entry string) (repo, quant string) {
	name, quant, _ := strings.Cut(entry, ":")
	repo, ok := map[string]string{"smol": smolLM2, "granite": graniteExperts}[name]
	if !ok || quant == "" {
		failf("FILES takes entries such as smol:Q4_K_M and granite:Q4_K_M, not %s", entry)
	}
	return repo, quant
}

// everyPeer has each set of flags that can be the fastest for that many streams.
func (s slots) everyPeer() []recipe {
	if s.parallel == 1 {
		return slices.Concat(s.ik(ikFlags...), s.llama("-fa on", "-fa off", "--no-repack -fa on", "--no-repack -fa off"))
	}
	return slices.Concat(
		s.ik(ikFlags...),
		s.llama("-no-kvu -fa on", "-no-kvu -fa off", "-no-kvu --no-repack -fa on", "-no-kvu --no-repack -fa off", "-kvu -fa on", "-kvu --no-repack -fa on"),
		s.oneSlot().ik("-rtr -fa off"), s.oneSlot().llama("-fa off"),
	)
}

func cpuSpeed(files, workload string, parallel, context int) {
	for _, entry := range chosen("FILES", files) {
		s := slots{published(repoAndQuant(entry)), parallel, context}
		printf("\n%s", s.model)
		c := comparison{workload + "-" + strings.TrimSuffix(filepath.Base(s.model), ".gguf"), workload, []recipe{s.tacho()}, s.everyPeer()}
		c.together()
		if parallel == 1 {
			shares := command("go", "run", "./plugins/ggml/internal/cmd/bandwidth", "-threads", strconv.Itoa(threads), s.model)
			shares.Stdin = strings.NewReader(string(must(os.ReadFile(c.file()))))
			printf("%s", output(shares))
		}
	}
}

// cpuKL scores the files of one model together, so that they share the passes of its reference.
func cpuKL() {
	// A quarter of the text is enough for a ratio, as both kernels score the same tokens.
	var quarter strings.Builder
	for i, line := range slices.Collect(strings.Lines(heldOut())) {
		if (i+1)%120 < 30 {
			quarter.WriteString(line)
		}
	}
	text, files := scratchFile("*.txt", quarter.String()), map[string][]string{}
	for _, entry := range chosen("FILES", defaultFiles) {
		repo, quant := repoAndQuant(entry)
		files[repo] = append(files[repo], published(repo, quant))
	}
	for _, repo := range slices.Sorted(maps.Keys(files)) {
		ours, stock := divergences(repo, files[repo], text, false), divergences(repo, files[repo], text, true)
		rows := []string{"KL divergence from F16\ttacho\tggml\tratio"}
		for i, file := range files[repo] {
			rows = append(rows, fmt.Sprintf("%s\t%.5f\t%.5f\t%.3f", filepath.Base(file), ours[i], stock[i], ours[i]/stock[i]))
		}
		printTable(rows)
	}
}

// divergences always runs the reference on Tacho's kernels, which do not round its activations.
func divergences(repo string, files []string, text string, stockKernels bool) (all []float64) {
	// The models and the reference all run at once, so they share the threads.
	each := fmt.Sprint("options.threads=", (threads+len(files))/(len(files)+1))
	results := output(command(slices.Concat([]string{tachoProgram, "eval"}, files, []string{
		"--json", "--text", text, "--set", each, "--set", fmt.Sprint("options.stock_kernels=", stockKernels),
		"--reference", published(repo, "F16"), "--reference-set", each,
	})...))
	for line := range strings.Lines(results) {
		all = append(all, parseNumber(gjson.Get(line, "kl_divergence").Raw))
	}
	return all
}
