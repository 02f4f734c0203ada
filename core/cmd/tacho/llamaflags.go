package main

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
)

// llamaFlags gives the usual flags of llama-server, and our words for each.
var llamaFlags = []struct{ names, ours string }{
	{"-a --alias", "--name "},
	{"-c --ctx-size", "--set context="},
	{"-np --parallel", "--set parallel="},
	{"-t --threads", "--set options.threads="},
	{"-ngl --gpu-layers --n-gpu-layers", "--set options.gpu_layers="},
	{"-ncmoe --n-cpu-moe", "--set options.cpu_experts="},
	{"-b --batch-size", "--set options.batch="},
	{"-ub --ubatch-size", "--set options.micro_batch="},
	{"-ctk --cache-type-k", "--set options.k_type="},
	{"-ctv --cache-type-v", "--set options.v_type="},
	{"-ot --override-tensor", "--set options.tensor_overrides="},
	{"--rope-scaling", "--set options.rope_scaling="},
	{"--rope-scale", "--set options.rope_scale="},
	{"--yarn-orig-ctx", "--set options.rope_original_context="},
	{"--rope-freq-base", "--set options.rope_freq_base="},
	{"-mm --mmproj", "--set options.projector="},
	{"--lora", "--set options.adapters="},
	{"-md --model-draft -hfd --hf-repo-draft", "--set draft.source="},
}

var (
	flagWord  = regexp.MustCompile(`^--?[a-z]`)
	plainWord = regexp.MustCompile(`^[\w./:@=,+-]+$`)
)

// fromLlamaServer says how to write a command line of llama-server's, or returns "" if it names no model in that way.
func fromLlamaServer(args []string) string {
	var source, file, host, port string
	var words, leftOut []string
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if !flagWord.MatchString(name) {
			continue
		}
		if !joined && i+1 < len(args) && !flagWord.MatchString(args[i+1]) {
			i, value = i+1, args[i+1]
		}
		known := slices.IndexFunc(llamaFlags, func(f struct{ names, ours string }) bool { return slices.Contains(strings.Fields(f.names), name) })
		switch {
		case slices.Contains([]string{"-m", "--model", "-hf", "-hfr", "--hf-repo", "-mu", "--model-url"}, name):
			source = value
		case name == "-hff" || name == "--hf-file":
			file = value
		case name == "--host":
			host = value
		case name == "--port":
			port = value
		case name == "--mlock":
			words = append(words, "--set options.mlock=true")
		case known >= 0 && strings.HasSuffix(llamaFlags[known].ours, "_type="):
			words = append(words, llamaFlags[known].ours+quoted(strings.TrimSuffix(value, "_0")))
		case known >= 0 && !slices.Contains([]string{"", "0", "-1", "auto", "all"}, value): // These leave it to the server.
			words = append(words, llamaFlags[known].ours+quoted(value))
		default:
			leftOut = append(leftOut, name)
		}
	}
	if source == "" {
		return ""
	}
	if file != "" {
		repo, _, _ := strings.Cut(source, ":")
		source = repo + ":" + file
	}
	if host+port != "" {
		words = append(words, "--listen "+quoted(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), cmp.Or(port, "8080"))))
	}
	advice := "Tacho takes the model with no flag before it. Run:\n\n  tacho serve " + strings.Join(append([]string{quoted(source)}, words...), " ")
	if len(leftOut) > 0 {
		advice += fmt.Sprintf("\n\nThat leaves out %s. See: tacho serve --help, and tacho plugin list for the options", strings.Join(leftOut, ", "))
	}
	return advice
}

// quoted writes a word for a shell.
func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
