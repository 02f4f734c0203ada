package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const variablePrefix = "TACHO_"

var (
	notInVariables = regexp.MustCompile(`[^A-Z0-9_]`)
	secretVariable = regexp.MustCompile(`^` + variablePrefix + `KEY__([A-Z0-9_]+)__(?:SECRET|SHA256)$`)
)

// variableName returns the environment variable for a key: model "qwen2.5" has TACHO_MODEL__QWEN2_5__CONTEXT. The
// spelling loses detail, so variables are derived from keys and never parsed into them.
func variableName(path keyPath) string {
	return variablePrefix + notInVariables.ReplaceAllString(strings.ToUpper(path.join("__")), "_")
}

// FromVariables lets TACHO_CONFIG name the file, or TACHO_SOURCE the source, if the command line names no models.
func (o Options) FromVariables(environ []string) Options {
	if o.File != "" || o.Source != "" || o.ModelsDir != "" {
		return o
	}
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == variablePrefix+"CONFIG" && o.Engine == "":
			o.File = value
		case name == variablePrefix+"SOURCE":
			o.Source = value
		}
	}
	return o
}

// readVariables fills the variables' layer. An empty variable counts as unset.
func (l *loader) readVariables(y layer) {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(l.environ)) {
		if strings.HasPrefix(name, variablePrefix) && l.environ[name] != "" {
			names = append(names, name)
			l.declareKey(name)
		}
	}
	used := map[string]keyPath{}
	use := func(name string, path keyPath) origin {
		at := l.outside(name)
		if other, ok := used[name]; ok {
			l.add(at, path, "it could mean %s or %s. Rename one of the blocks.", other.join("."), path.join("."))
		}
		used[name] = path
		return at
	}
	l.walk("", root, func(path keyPath, n *node) {
		own := variableName(path)
		for _, name := range names {
			option, inside := strings.CutPrefix(name, own+"__")
			if option = strings.ToLower(option); inside && n.takesAnyKey() && n.child(option) == nil {
				y.put(path.child(option), l.environ[name], use(name, path.child(option)))
			} else if name == own && !n.isBlock() {
				l.set(y, path, n, l.environ[name], use(name, path))
			}
		}
	})
}

// checkEmptySecrets refuses a server that would have no key only because a secret's variable is empty, as it is after a
// shell expands an unset variable.
func (l *loader) checkEmptySecrets(c *Config) {
	if len(c.Keys) > 0 || c.AllowKeyless {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(l.environ)) {
		if secretVariable.MatchString(name) {
			l.add(l.outside(name), keyBlocks, "it is empty, so the server would have no key. Give it a value, unset it, or set allow_keyless = true.")
		}
	}
}

// declareKey adds a key block if the variable holds the secret of one that does not exist.
// Ignoring it would leave open a server that its operator believes to be locked.
func (l *loader) declareKey(name string) {
	match := secretVariable.FindStringSubmatch(name)
	if match == nil {
		return
	}
	label := strings.ToLower(match[1])
	if !slices.ContainsFunc(l.labels[keyBlocks], func(other string) bool {
		return variableName(keyPath(other)) == variableName(keyPath(label))
	}) {
		l.declare(keyBlocks, label, l.outside(name))
	}
}

func (o origin) isVariable() bool { return o.line == 0 && strings.HasPrefix(o.name, variablePrefix) }
