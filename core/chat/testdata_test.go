package chat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/parse"
)

// Each folder holds templates/NAME.jinja, inputs.json, and in expected/NAME.json what Jinja2 renders from the two.
const (
	// ownDir has a small template, written for these tests, for each kind of tool-call and reasoning format.
	ownDir = "testdata"
	// referenceDir has real models' templates. They are under their publishers' terms, so they are not in the repository.
	referenceDir = "../../../shared/chat-templates"
)

type templateTest = func(t *testing.T, name string, tmpl *Template)

func eachTemplateIn(t *testing.T, dir string, test templateTest) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jinja"))
	require.NoError(t, err)
	require.NotEmpty(t, paths, dir)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".jinja")
		t.Run(name, func(t *testing.T) {
			tmpl, err := ReadTemplate(path)
			require.NoError(t, err)
			test(t, name, tmpl)
		})
	}
}

func eachOwnTemplate(t *testing.T, test templateTest) {
	t.Run("own", func(t *testing.T) { eachTemplateIn(t, ownDir+"/templates", test) })
}

func eachReferenceTemplate(t *testing.T, test templateTest) {
	t.Run("reference", func(t *testing.T) {
		if _, err := os.Stat(referenceDir); err != nil {
			t.Skipf("no reference templates in %s", referenceDir)
		}
		eachTemplateIn(t, referenceDir+"/templates", test)
	})
}

// eachTemplate runs a test on our own templates and on the reference ones.
func eachTemplate(t *testing.T, test templateTest) {
	eachOwnTemplate(t, test)
	eachReferenceTemplate(t, test)
}

// eachKnownTemplate is [eachTemplate], and also runs the test on the folder that TACHO_TEST_TEMPLATES names.
func eachKnownTemplate(t *testing.T, test templateTest) {
	eachTemplate(t, test)
	t.Run("collection", func(t *testing.T) {
		dir := os.Getenv("TACHO_TEST_TEMPLATES")
		if dir == "" {
			t.Skip("TACHO_TEST_TEMPLATES names no folder of templates, such as llama.cpp's models/templates")
		}
		eachTemplateIn(t, dir, test)
	})
}

func readJSON(t *testing.T, path string, dst any) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, dst))
}

func TestOwnTemplatesCoverEveryFormat(t *testing.T) {
	want := map[string]string{
		"cdata":               "derived none",
		"deepseek-r1":         "deepseek-r1 think",
		"deepseek-v3.1":       "deepseek-v3.1 think",
		"deepseek-v4":         "deepseek-v4 think",
		"described-json-list": "derived granite",
		"described-python":    "derived none",
		"glm":                 "glm think",
		"harmony":             "harmony harmony",
		"hermes":              "hermes think",
		"kimi":                "kimi none",
		"llama3":              "llama3 none",
		"mistral":             "mistral mistral",
		"mistral-nemo":        "mistral-nemo none",
		"name-as-key":         "derived apertus",
		"nested-tags":         "derived derived",
		"no-tools":            "hermes none",
		"python":              "derived none",
		"quote-token":         "derived gemma4",
		"qwen3-coder":         "qwen3-coder think",
		"reply-prefix":        "derived none",
		"typed-tags":          "derived none",
		"wrapped-answer":      "derived derived",
	}
	eachOwnTemplate(t, func(t *testing.T, name string, tmpl *Template) {
		tools, reasoning, _ := tmpl.Formats()
		require.Equal(t, want[name], tools+" "+reasoning)
	})

	allTools, allReasoning := []string{"none"}, []string{}
	for name, formats := range want {
		require.FileExists(t, filepath.Join(ownDir, "templates", name+".jinja"))
		tools, reasoning, _ := strings.Cut(formats, " ")
		allTools, allReasoning = append(allTools, tools), append(allReasoning, reasoning)
	}
	require.Subset(t, allTools, parse.ToolFormats, "a new format needs a template")
	require.Subset(t, allReasoning, parse.ReasoningFormats, "a new format needs a template")
}
