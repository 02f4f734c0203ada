//go:build full

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStoreThatOllamaMade(t *testing.T) {
	t.Parallel()
	program, home, host := ollamaProgram(t), t.TempDir(), "127.0.0.1:"+freePort(t)
	store := filepath.Join(home, "models")
	ollama := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = append(os.Environ(), "HOME="+home, "OLLAMA_MODELS="+store, "OLLAMA_HOST="+host, "OLLAMA_NO_CLOUD=1")
		return cmd
	}
	spawn(t, ollama("serve")).stopWithTest(t).await(t, "Listening on")
	succeed(t, ollama("create", "pirate", "-f", writeFile(t, filepath.Join(home, "Modelfile"), "FROM "+ggufFile(t)+`
SYSTEM You are a pirate.
PARAMETER num_ctx 512
PARAMETER num_predict 3`)))
	s := spawn(t, tacho(t, "serve", store)).stopWithTest(t).listening(t)
	for _, name := range []string{"ann/copy:8b", "hf.co/org/repo:Q4_K_M"} {
		succeed(t, ollama("cp", "pirate", name))
	}
	var theirs []string
	for _, row := range strings.Split(strings.TrimSpace(succeed(t, ollama("list"))), "\n")[1:] {
		theirs = append(theirs, strings.Fields(row)[0])
	}
	s.until(t, "the copies are found", func() bool { return len(strings.Fields(s.modelNames(t))) == 3 })
	assert.ElementsMatch(t, theirs, strings.Fields(s.modelNames(t)))

	ask := object{"model": "pirate", "messages": user("Hi"), "ignore_eos": true}
	assert.Contains(t, s.ok(t, "/apply-template", ask).last("prompt").Str, "You are a pirate.")
	assert.Equal(t, 3, s.ok(t, chatRoute, ask).count(t, "usage.completion_tokens"))
	assert.EqualValues(t, 512, s.entry(t, "/v1/models", "pirate:latest").Get("context_length").Int())
	succeed(t, ollama("rm", "ann/copy:8b"))
	s.await(t, `models have gone: count=1 models="?ann/copy:8b`)
}

func TestTenThousandModels(t *testing.T) {
	t.Parallel()
	b, dir := newBrowser(t), t.TempDir()
	for i := range 10_000 {
		writeFile(t, filepath.Join(dir, fmt.Sprintf("m%04d.gguf", i)), "no model at all")
	}
	linkTo(t, ggufFile(t), dir, "whole.gguf")
	s := spawn(t, tacho(t, "serve", dir, "--set", "context=256")).stopWithTest(t).listening(t)
	s.ok(t, chatRoute, oneToken("whole"))
	require.Equal(t, 10_001, s.get(t, "/v1/models").count(t, "data.#"))
	assert.NotContains(t, s.get(t, "/metrics").text, `model="m`)
	assert.Less(t, len(s.post(t, chatRoute, oneToken("unknown")).text), 1000)
	assert.Contains(t, s.get(t, "/v1/models/m9999").last("error").Str, "not a GGUF file")
	b.run(t, "test_dashboard_folder.py", s)
	assert.False(t, s.entry(t, "/v1/models", "m5000").Get("error").Exists(), "listings inspect only a few in a minute")
	assert.Regexp(t, `(?s)\(error: not a GGUF file.*m9999.gguf \(not checked\)`, succeed(t, tacho(t, "list", dir)))
}

func TestAModelfilesTemplateGivesOllamasPrompt(t *testing.T) {
	t.Parallel()
	program, home, host := ollamaProgram(t), t.TempDir(), "127.0.0.1:"+freePort(t)
	store := filepath.Join(home, "models")
	ollama := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = append(os.Environ(), "HOME="+home, "OLLAMA_MODELS="+store, "OLLAMA_HOST="+host, "OLLAMA_NO_CLOUD=1")
		return cmd
	}
	theirs := spawn(t, ollama("serve")).stopWithTest(t)
	theirs.await(t, "Listening on")
	theirs.url = "http://" + host
	for name, template := range map[string]string{
		"plain": "{{ if .System }}{{ .System }}\n\n{{ end }}### In French, it's:\n{{ .Prompt }}\n### Reply:\n{{ .Response }}<|im_end|>\n",
		"loop":  "{{ range .Messages }}{{ .Content }}{{ end }}",
	} {
		succeed(t, ollama("create", name, "-f", writeFile(t, filepath.Join(home, name), "FROM "+ggufFile(t)+"\nTEMPLATE \"\"\""+template+"\"\"\"")))
	}
	s := spawn(t, tacho(t, "serve", store, "--set", "context=256")).stopWithTest(t).listening(t)
	for _, roles := range []string{"user", "system user", "system user assistant user user", "user assistant system user"} {
		var messages []object
		for i, role := range strings.Fields(roles) {
			messages = append(messages, object{"role": role, "content": fmt.Sprint("Text ", i)})
		}
		want := theirs.ok(t, "/api/chat", object{"model": "plain", "messages": messages, "stream": false, "_debug_render_only": true})
		assert.Equal(t, want.last("_debug_info.rendered_template").Str, s.ok(t, "/apply-template", object{"model": "plain", "messages": messages}).last("prompt").Str, roles)
	}
	s.ok(t, chatRoute, oneToken("loop"))
	s.await(t, `in place of the Modelfile's TEMPLATE.*model=loop`)
}

func TestEachKindOfModelLoadsFromAFolder(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), randomGGUF(t)
	names := []string{"my modèle #1", "100% a%20b", "x:y"}
	for _, name := range names {
		writeFile(t, filepath.Join(dir, name+".GGUF"), model)
		writeFile(t, filepath.Join(dir, "._"+name+".gguf"), "\x00\x05\x16\x07")
	}
	succeed(t, peerTool(t, "llama-gguf-split", "--split-max-tensors", "10", filepath.Join(dir, "x:y.GGUF"), filepath.Join(dir, "in parts")))
	linkTo(t, tinyFolder(t, "exl"), dir, "exl3")
	s := spawn(t, tacho(t, "serve", dir, "--set", "context=256")).stopWithTest(t).listening(t)
	names = append(names, "in parts", "exl3")
	require.ElementsMatch(t, names, s.fetch(t, "/v1/models").Get("data.#.id").Value())
	for _, name := range names {
		s.completes(t, name)
	}
	assert.Equal(t, "exl", s.entry(t, "/admin/models", "exl3").Get("engine").Str)
}
