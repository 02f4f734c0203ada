package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLlamaServersFlags(t *testing.T) {
	for typed, want := range map[string]string{
		"-hf org/repo:Q8_0":                          "org/repo:Q8_0",
		"--hf-repo org/repo:Q8_0 -hff m.gguf":        "org/repo:m.gguf",
		"--model=it's.gguf -c 4096 --port 81":        `'it'\''s.gguf' --set context=4096 --listen 127.0.0.1:81`,
		"-m m.gguf -ctk q8_0 --mlock -ot exps=CPU":   "m.gguf --set options.k_type=q8 --set options.mlock=true --set options.tensor_overrides=exps=CPU",
		"--jinja -m m.gguf -ngl -1 --api-key k -a x": "m.gguf --name x\n\nThat leaves out --jinja, -ngl, --api-key. See: tacho serve --help, and tacho plugin list for the options",
	} {
		_, got, _ := strings.Cut(fromLlamaServer(strings.Fields("serve "+typed)), "  tacho serve ")
		require.Equal(t, want, got)
	}
	require.Empty(t, fromLlamaServer([]string{"serve", "org/repo", "--lisen", ":80"}))
}
