//go:build full

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDerivedToolFormatsGiveValidArguments(t *testing.T) {
	t.Parallel()
	source := withMarkerTokens(t)
	templates, _ := filepath.Glob(ownTemplate("*"))
	require.Greater(t, len(templates), len(namedFormats))
	for _, template := range templates {
		// Nested tags have no grammar for an array in a strict tool, and formatSchema has one.
		if name := strings.TrimSuffix(filepath.Base(template), ".jinja"); !slices.Contains(namedFormats, name) && name != "nested-tags" {
			t.Run(name, func(t *testing.T) { checkToolFormat(t, source, name, template) })
		}
	}
}

// realTemplates names a real model's template for each named tool-call format.
var realTemplates = map[string]string{
	"hermes":        "Qwen-Qwen3-0.6B",
	"qwen3-coder":   "Qwen3.5-4B",
	"glm":           "GLM-4.6",
	"llama3":        "meta-llama-Llama-3.1-8B-Instruct",
	"mistral":       "Mistral-Small-3.2-24B-Instruct-2506",
	"mistral-nemo":  "mistralai-Mistral-Nemo-Instruct-2407",
	"deepseek-r1":   "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
	"deepseek-v3.1": "deepseek-ai-DeepSeek-V3.1",
	"deepseek-v4":   "deepseek-ai-DeepSeek-V4",
	"kimi":          "moonshotai-Kimi-K2",
	"harmony":       "openai-gpt-oss-120b",
}

// sharedTemplate is the path of a real model's template. These are not part of the project, so the test may skip.
func sharedTemplate(t *testing.T, file string) string {
	path := inRepository("..", "shared", "chat-templates", "templates", file)
	if _, err := os.Stat(path); err != nil {
		t.Skip("this needs a template from llama.cpp's models/templates:", err)
	}
	return path
}

func TestRealTemplatesGiveValidArguments(t *testing.T) {
	t.Parallel()
	source := withMarkerTokens(t)
	for format, name := range realTemplates {
		t.Run(format, func(t *testing.T) { checkToolFormat(t, source, format, sharedTemplate(t, name+".jinja")) })
	}
}
