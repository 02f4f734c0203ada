package integration

import (
	"slices"
	"strings"
	"testing"
)

// typedLines are those of a Python file of about 2,000 tokens.
func typedLines(t *testing.T) []string {
	return strings.Split(strings.TrimSuffix(readFile(t, "testdata/typed.py.txt"), "\n"), "\n")
}

// keystroke is what llama.vim sends when the cursor's line has that text, between those other lines.
func keystroke(above []string, line string, below []string) object {
	if strings.TrimSpace(line) == "" {
		line = ""
	}
	fields := []string{"content", "truncated", "tokens_cached"}
	for _, phase := range []string{"prompt", "predicted"} {
		for _, figure := range []string{"n", "ms", "per_token_ms", "per_second"} {
			fields = append(fields, "timings/"+phase+"_"+figure)
		}
	}
	return object{
		"input_prefix": strings.Join(above[max(len(above)-256, 0):], "\n") + "\n", "prompt": line,
		"input_suffix": strings.Join(slices.Concat([]string{""}, below[:min(len(below), 64)], []string{""}), "\n"), "input_extra": []object{},
		"n_predict": 128, "stop": []string{}, "n_indent": indentOf(line), "top_k": 40, "top_p": 0.9, "samplers": []string{"top_k", "top_p", "infill"},
		"id_slot": 0, "stream": false, "cache_prompt": true, "t_max_prompt_ms": 500, "t_max_predict_ms": 250, "response_fields": fields,
	}
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// graniteInfillPrompt returns the tokens that a request should become.
func graniteInfillPrompt(t *testing.T, s *server, request object) []any {
	encode := func(text any, control bool) []any {
		return s.ok(t, "/tokenize", object{"content": text, "parse_special": control}).last("tokens").Value().([]any)
	}
	var extras []any
	for _, chunk := range request["input_extra"].([]object) {
		extras = slices.Concat(extras, encode("\n\n--- snippet ---\n\n", false), encode(chunk["text"], false))
	}
	prefix, line, suffix := encode(request["input_prefix"], false), encode(request["prompt"], false), encode(request["input_suffix"], false)
	return slices.Concat(extras, encode("<|fim_prefix|>", true), prefix[max(len(prefix)-768, 0):], line,
		encode("<|fim_suffix|>", true), suffix[:min(len(suffix), 254-len(line))], encode("<|fim_middle|>", true))
}
