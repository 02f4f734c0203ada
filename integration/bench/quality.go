package main

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// quant is one form of a model, as python/quality.py reads it.
type quant struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Path string `json:"path"`
	// Figures is the line of `tacho eval --json`.
	Figures json.RawMessage `json:"figures"`
}

// quality quantizes two models in several ways, and compares each form with the original.
func quality() {
	python := plottingPython()
	for _, name := range chosen("MODELS", "smol granite") {
		switch name {
		case "smol":
			compareQuants(python, smolLM2Small, "F16", "2 3 4 5 6", "Q2_K Q3_K_M IQ4_NL Q4_0 Q4_K_M Q5_K_M Q8_0", "Q4_0", "docs/reference/quality.svg")
		case "granite":
			// With experts in F16, llama.cpp would take an hour over the importance matrix.
			compareQuants(python, graniteExperts, "Q8_0", "4", "Q4_K_M", "Q4_K_M")
		default:
			printf("%s has random weights, so it has no quality to measure.", name)
		}
	}
}

// compareQuants takes lists of EXL3 rates, and of GGUF types with and without an importance matrix. It may draw a plot.
func compareQuants(python, repo, importanceFrom, rates, weighted, plain string, plot ...string) {
	var quants []quant
	for bits := range strings.FieldsSeq(rates) {
		quants = append(quants, quant{Kind: "EXL3", Name: bits + " bits", Path: quantized(repo, bits)})
	}
	for name := range strings.FieldsSeq(weighted) {
		quants = append(quants, quant{Kind: "GGUF with an importance matrix", Name: name, Path: cached(path.Base(repo)+"-weighted-"+name+".gguf", func(file string) {
			execute(peerTools+"llama-quantize", "--imatrix", importanceMatrix(repo, importanceFrom), published(repo, "F16"), file, name)
		})})
	}
	for name := range strings.FieldsSeq(plain) {
		quants = append(quants, quant{Kind: "GGUF without one", Name: name, Path: published(repo, name)})
	}
	// All the models run at once, so more threads would only wait for each other.
	eval := command(tachoProgram, "eval", "--reference", repo, "--text", scratchFile("*.txt", heldOut()), "--json", "--set", "options.threads=1")
	for _, q := range quants {
		eval.Args = append(eval.Args, q.Path)
	}
	for i, line := range strings.Split(output(eval), "\n") {
		quants[i].Figures = json.RawMessage(line)
	}
	report := command(append([]string{python, scripts + "quality.py", published(repo, "F16")}, plot...)...)
	report.Stdin = strings.NewReader(string(must(json.Marshal(quants))))
	printf("\n%s\n%s", repo, output(report))
}

// importanceMatrix comes from the text that calibrates EXL3.
func importanceMatrix(repo, quant string) string {
	return cached(path.Base(repo)+"-importance.gguf", func(file string) {
		var parts []string
		for _, part := range must(filepath.Glob("plugins/exl/internal/quantize/calibration/*")) {
			parts = append(parts, string(must(os.ReadFile(part))))
		}
		execute(peerTools+"llama-imatrix", "-m", published(repo, quant), "-f", scratchFile("*.txt", strings.Join(parts, "\n")), "-o", file)
	})
}
