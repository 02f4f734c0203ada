package main

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// This file checks that what a large request costs, before the model computes, grows in proportion to its size.

type growingInput struct {
	name    string
	largest int
	request func(size int) object
}

var growingInputs = []growingInput{
	{"tokens", 1_200_000, func(n int) object {
		return object{"messages": user(strings.Repeat(" the cat sat on a mat, and it ran", n/10))}
	}},
	{"bytes in one word", 1_600_000, func(n int) object { return object{"messages": user(strings.Repeat("abcdefghij", n/10))} }},
	{"messages", 16_000, conversation},
	{"strict tools", 1024, toolbox},
}

func conversation(messages int) object {
	var all []object
	for i := range messages {
		all = append(all, message([]string{"assistant", "user"}[i%2], fmt.Sprintf("Shelf %d holds plum jam. %s", i, sentences(3))))
	}
	return object{"messages": all}
}

func toolbox(tools int) object {
	var all []object
	for i := range tools {
		properties := object{}
		for p := range 6 {
			properties[fmt.Sprint("p", i, "_", p)] = object{"type": []string{"string", "integer", "boolean"}[p%3], "description": sentences(1)}
		}
		all = append(all, object{"type": "function", "function": object{
			"name": fmt.Sprint("tool_", i), "description": sentences(2), "strict": true, "parameters": object{"type": "object", "properties": properties},
		}})
	}
	return object{"messages": user("a"), "tools": all, "tool_choice": "required"}
}

func sentences(n int) string { return strings.Repeat("This shelf holds some jars of plum jam.\n", n) }

const (
	// Each size is this many times the one before.
	sizeStep = 4
	// maxExponent allows for noise and for n log n. Quadratic growth has 2.
	maxExponent = 1.3
	// eagerCollector keeps garbage out of the peak. At the default pace a small request fits in memory that is already
	// resident and a large one does not, which looks like faster growth than there is.
	eagerCollector = "GOGC=5"
)

func growth() {
	var tooFast []string
	rows := []string{"engine\tinput\tsizes\tCPU seconds\texponent\tMB needed\texponent\tMB at the default GOGC"}
	for _, engine := range []string{"ggml", "exl"} {
		model := tinyModel(engine)
		for _, input := range growingInputs {
			sizes := []int{input.largest / sizeStep / sizeStep, input.largest / sizeStep, input.largest}
			var seconds, needed, used []float64
			for _, size := range sizes {
				c := costOf(engine, model, input.request(size))
				printf("%s, %d %s: %+.3v", engine, size, input.name, c)
				seconds, needed, used = append(seconds, c.cpuSeconds), append(needed, c.neededMB), append(used, c.usedMB)
			}
			rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%.2f\t%.2f\t%.0f\t%.2f\t%.0f", engine, input.name, sizes, seconds, exponent(seconds), needed, exponent(needed), used))
			if !(exponent(seconds) <= maxExponent && exponent(needed) <= maxExponent) { // A NaN fails too.
				tooFast = append(tooFast, input.name+" on "+engine)
			}
		}
	}
	printTable(rows)
	if tooFast != nil {
		failf("the cost grows faster than the input: %s", strings.Join(tooFast, ", "))
	}
}

// exponent returns k for costs of c + a·sizeᵏ at three sizes. Taking differences cancels the constant c.
func exponent(costs []float64) float64 {
	return math.Log((costs[2]-costs[1])/(costs[1]-costs[0])) / math.Log(sizeStep)
}

// cost is the CPU time of a fresh server and its engine, and the rise in their peak memory. Each is a median.
type cost struct{ cpuSeconds, neededMB, usedMB float64 }

// costOf measures from a request's arrival until the engine has tokenized it and compiled its grammar. Attention itself
// is quadratic, so it is left out: the context is one token too short for the prompt.
func costOf(engine, model string, request object) cost {
	serve := func(context int64, env ...string) *server {
		r := slots{model, 1, int(context)}.draftingTacho()
		r.args, r.env = append(r.args, "--engine", engine), env
		return r.start()
	}
	counter := serve(64)
	defer counter.stop()
	prompt := counter.post("/apply-template", request).Get("prompt").Str
	tokens := counter.post("/tokenize", object{"content": prompt, "parse_special": true}).Get("tokens.#").Int()
	counter.stop()

	measure := func(env ...string) (seconds, megabytes float64) {
		s := serve(tokens-1, env...)
		defer s.stop()
		// This makes the engine prepare its vocabulary for grammars, which it does once.
		s.post(chatRoute, object{"messages": user("a"), "max_tokens": 1, "regex_pattern": "a"})
		all := s.processes()
		all.resetPeak()
		seconds, megabytes = all.cpuSeconds(), all.megabytes(resident)
		if reply, err := s.do(interrupted, http.MethodPost, chatRoute, request); reply.Get("error.n_prompt_tokens").Int() != tokens {
			failf("the engine did not read all %d tokens: %v", tokens, err)
		}
		return all.cpuSeconds() - seconds, all.megabytes(peak) - megabytes
	}
	seconds, needed, used := make([]float64, runs), make([]float64, runs), make([]float64, runs)
	for run := range runs {
		seconds[run], used[run] = measure()
		_, needed[run] = measure(eagerCollector)
	}
	return cost{median(seconds), median(needed), median(used)}
}

// tinyModel has random weights and SmolLM2's tokenizer, and costs almost nothing to load.
func tinyModel(engine string) string {
	return cached("tiny-"+engine, func(folder string) {
		source, shape := pull(smolLM2Small), must(os.MkdirTemp(scratch, "shape"))
		for _, entry := range must(os.ReadDir(source)) {
			if entry.Name() != "config.json" {
				check(os.Symlink(filepath.Join(source, entry.Name()), filepath.Join(shape, entry.Name())))
			}
		}
		var config object
		check(json.Unmarshal(must(os.ReadFile(source+"/config.json")), &config))
		check(os.WriteFile(shape+"/config.json", must(json.Marshal(config.with(object{
			"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "num_key_value_heads": 2,
			"max_position_embeddings": 1 << 21,
		}))), 0o644))
		randomWeights(shape, folder, map[string][]string{"ggml": {"-plain", "F16"}}[engine]...)
	})
}
