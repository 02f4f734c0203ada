package config

import (
	"regexp"
	"slices"
	"strings"
)

var devicePattern = regexp.MustCompile(`^[a-z][a-z0-9]*:(0|[1-9][0-9]*)$`)

// These are the names of package parse's formats. A test keeps the lists equal, so that config need not import it.
var (
	toolParsers = []string{
		"deepseek-r1", "deepseek-v3.1", "deepseek-v4", "glm", "harmony", "hermes", "kimi", "llama3", "mistral", "mistral-nemo",
		"none", "qwen3-coder",
	}
	reasoningParsers = []string{"apertus", "gemma4", "granite", "harmony", "mistral", "none", "think"}
)

// checkModelsDir refuses models_dir together with a SOURCE. If it comes from a variable it is ignored instead, since a
// container image may set that for every container.
func (l *loader) checkModelsDir(c *Config) {
	if !l.OneModel() || !c.findsModels() {
		return
	}
	if c.ModelsDir = nil; !l.originOf("models_dir").isVariable() {
		l.fail("models_dir", "it cannot go with a SOURCE. Give one, or write both in a config file.")
	}
}

const ifPulled = "For a model that a client has pulled, set models_dir, which may be []."

// findsModels reports whether models are discovered, so that the config may name ones that it gives no source for. With
// an empty models_dir, those are the models that clients pulled.
func (c *Config) findsModels() bool { return c.ModelsDir != nil }

func (l *loader) checkModels(c *Config) {
	switch {
	case len(c.Models) > 0 || c.findsModels() || l.NoModels || l.failed(modelBlocks) || l.failed("models_dir"):
	case l.File == "":
		l.fail(modelBlocks, "there is no model to serve. Give a SOURCE, such as HuggingFaceTB/SmolLM2-360M-Instruct or a folder, "+
			"or --config FILE, or set TACHO_SOURCE or TACHO_CONFIG.")
	default:
		l.fail(modelBlocks, `there is no model to serve. Add one: model "chat" { source = "HuggingFaceTB/SmolLM2-360M-Instruct" }, `+
			`or set models_dir. With models_dir = [], only what clients pull is served.`)
	}
	l.checkSharedKeys(modelDefaults, &c.ModelDefaults)
	c.ModelDefaults.Draft = c.ModelDefaults.Draft.withoutInheritedTrue(func(string) bool { return true })
	if !l.OneModel() {
		l.checkSharedDefaults(c.ModelDefaults.Defaults)
	}
	for name, m := range c.Models {
		path := modelBlocks.child(name)
		l.checkSharedKeys(path, &m)
		for label, p := range m.Presets {
			l.checkEffort(path.child("preset").child(label), p.ReasoningEffort)
		}
		m.Draft = m.Draft.withoutInheritedTrue(func(key string) bool { return l.isInherited(path, string(keyPath("draft").child(key))) })
		m.sharedContext = l.isInherited(path, "context")
		if m.Pinned && l.isInherited(path, "ttl") {
			m.TTL = 0
		} else if m.Pinned && m.TTL > 0 {
			l.fail(path.child("ttl"), "a pinned model is never unloaded, so it takes no ttl. Remove one.")
		}
		switch {
		case m.Engine == upstreamEngine:
			l.checkUpstream(path, m)
		case m.Source != "":
			m.Source = l.checkSource(path.child("source"), m.Source)
		case m.LacksSource() && !c.findsModels() && !l.failed(path.child("source")) && !l.failed("models_dir"):
			l.fail(path.child("source"), "source is required. %s. %s", root.child(string(modelBlocks)).child("source").hint(), ifPulled)
		}
		m.AnyName = l.OneModel() && l.Name == ""
		c.Models[name] = m
	}
}

// checkSharedKeys checks the keys that both a model and model_defaults have.
func (l *loader) checkSharedKeys(path keyPath, m *Model) {
	if m.Engine != "" {
		l.checkEngineName(path.child("engine"), m.Engine)
	}
	l.checkDevices(path.child("devices"), m.Devices)
	l.checkEffort(path.child("defaults"), m.Defaults.ReasoningEffort)
	if m.KVTokens > 0 && m.KVTokens < m.Context {
		l.fail(path.child("kv_tokens"), "kv_tokens must be at least context, which is %d, so that one whole request fits.", m.Context)
	}
	if m.ChatTemplate != "" {
		if err := l.CheckTemplate(m.ChatTemplate); err != nil {
			l.fail(path.child("chat_template"), "chat_template: %s", sentence(err))
		}
	}
	l.checkParser(path.child("tool_parser"), m.ToolParser, toolParsers)
	l.checkParser(path.child("reasoning_parser"), m.ReasoningParser, reasoningParsers)
	if m.Draft.Source != "" {
		m.Draft.Source = l.checkSource(path.child("draft").child("source"), m.Draft.Source)
	}
}

// checkEffort refuses other ways to write "none". An unknown word may be a template's own level, so these would turn
// thinking on.
func (l *loader) checkEffort(block keyPath, effort string) {
	if slices.Contains([]string{"off", "no", "false", "disabled", "no_think", "0"}, strings.ToLower(effort)) {
		l.fail(block.child("reasoning_effort"), `%q is no level of effort. To turn thinking off, write "none".`, effort)
	}
}

// checkUpstream refuses a source for an upstream model. The engine would too, but only after the download.
func (l *loader) checkUpstream(path keyPath, m Model) {
	if m.Source != "" {
		l.fail(path.child("source"), "the upstream engine takes no source. Remove it: options.model names the upstream's model.")
	}
	if m.Draft.Source != "" {
		l.fail(path.child("draft").child("source"), "the upstream engine does not draft. Turn that on in the upstream.")
	}
}

func (l *loader) checkParser(path keyPath, parser string, known []string) {
	if parser != "" && !slices.Contains(known, parser) {
		l.fail(path, "there is no parser %q. %s", parser, suggest(parser, known))
	}
}

// checkSource returns the source as it should be read from the config's folder.
func (l *loader) checkSource(path keyPath, source string) string {
	// A variable's relative path starts at the working directory, which the caller of Load cannot know.
	if dir := l.originOf(path).dir; dir != l.top.dir && isLocal(source, dir) {
		if absolute, err := l.absolute(source, dir); err == nil {
			source = absolute
		}
	}
	if err := l.CheckSource(source, l.top.dir); err != nil {
		l.fail(path, "%s", sentence(err))
	}
	return source
}

func (l *loader) checkDevices(path keyPath, devices []string) {
	for i, device := range devices {
		switch {
		case device == "cpu" && len(devices) == 1:
		case device == "cpu" || strings.HasPrefix(device, "cpu:"):
			l.fail(path, `"cpu" goes alone and has no index. Write ["cpu"], or list only GPUs.`)
		case !devicePattern.MatchString(device):
			l.fail(path, `%q is not a device. Write "cpu", or a kind and an index such as "cuda:0".`, device)
		case slices.Contains(devices[:i], device):
			l.fail(path, "%q is listed twice. Remove one.", device)
		}
	}
}
