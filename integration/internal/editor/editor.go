// Package editor makes the requests of an editor's autocomplete, for the tests and the benchmark of /infill.
package editor

import (
	_ "embed"
	"slices"
	"strings"
)

//go:embed typed.py.txt
var file string

// Lines returns the lines of a Python file of about 2,000 tokens.
func Lines() []string { return strings.Split(strings.TrimSuffix(file, "\n"), "\n") }

// Keystroke returns what llama.vim sends when the cursor's line has that text, between those other lines.
func Keystroke(above []string, line string, below []string) map[string]any {
	if strings.TrimSpace(line) == "" {
		line = ""
	}
	fields := []string{"content", "truncated", "tokens_cached"}
	for _, phase := range []string{"prompt", "predicted"} {
		for _, figure := range []string{"n", "ms", "per_token_ms", "per_second"} {
			fields = append(fields, "timings/"+phase+"_"+figure)
		}
	}
	return map[string]any{
		"input_prefix": strings.Join(above[max(len(above)-256, 0):], "\n") + "\n", "prompt": line,
		"input_suffix": strings.Join(slices.Concat([]string{""}, below[:min(len(below), 64)], []string{""}), "\n"), "input_extra": []map[string]any{},
		"n_predict": 128, "stop": []string{}, "n_indent": Indent(line), "top_k": 40, "top_p": 0.9, "samplers": []string{"top_k", "top_p", "infill"},
		"id_slot": 0, "stream": false, "cache_prompt": true, "t_max_prompt_ms": 500, "t_max_predict_ms": 250, "response_fields": fields,
	}
}

// Indent counts a line's leading spaces and tabs.
func Indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// GranitePrompt returns the token ids that llama-server makes of a request for granite-4.0, with a batch of 1,024.
// encode tokenizes a text, with or without its control tokens.
func GranitePrompt(request map[string]any, encode func(text any, control bool) []any) []any {
	var extras []any
	for _, chunk := range request["input_extra"].([]map[string]any) {
		extras = slices.Concat(extras, encode("\n\n--- snippet ---\n\n", false), encode(chunk["text"], false))
	}
	prefix, line, suffix := encode(request["input_prefix"], false), encode(request["prompt"], false), encode(request["input_suffix"], false)
	return slices.Concat(extras, encode("<|fim_prefix|>", true), prefix[max(len(prefix)-768, 0):], line,
		encode("<|fim_suffix|>", true), suffix[:min(len(suffix), 254-len(line))], encode("<|fim_middle|>", true))
}
