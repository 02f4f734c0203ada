package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// checkArguments returns false if the command line mixes the two ways to name models.
func (l *loader) checkArguments() bool {
	switch {
	case l.Source != "" && l.File != "":
		l.add(l.outside("--config"), "", "it cannot go with a SOURCE. Give one, or add the source to the file as a model block.")
	case l.Engine != "" && l.File != "" || l.Name != "" && !l.OneModel():
		l.add(l.outside("command line"), "", "--engine and --name go with a SOURCE. In a config file, they are part of the model block.")
	case l.Name != "" && !validLabel(l.Name):
		l.add(l.outside("--name"), "", "the name must be printable text. For example: --name coder")
	}
	return len(l.problems) == 0
}

// target is a key or an options block that --set can reach.
type target struct {
	path keyPath
	node *node
}

// readFlags fills the flags' layer.
func (l *loader) readFlags(y layer) {
	targets := map[string]target{}
	l.walk("", root, func(path keyPath, n *node) {
		if first, _, _ := strings.Cut(string(path), delimiter); root.child(first).shape != labelledBlock {
			targets[path.join(".")] = target{path, n}
		}
	})
	if l.OneModel() {
		model := l.declareSource(y)
		l.walk("", root.child(string(modelBlocks)), func(path keyPath, n *node) {
			targets[path.join(".")] = target{model.child(string(path)), n}
		})
	}
	for _, assignment := range l.Set {
		l.readAssignment(y, assignment, targets)
	}
	if l.Listen != "" {
		y.put("listen", l.Listen, l.outside("--listen"))
	}
}

// declareSource makes the model of `tacho serve SOURCE`.
func (l *loader) declareSource(y layer) keyPath {
	name, at := cmp.Or(l.Name, nameOf(l.Source, l.workDir)), l.outside("SOURCE")
	if l.Source == "" {
		name = cmp.Or(l.Name, l.Engine)
	}
	if !validLabel(name) {
		name = "model"
	}
	l.declare(modelBlocks, name, at)
	model := modelBlocks.child(name)
	y.put(model.child("source"), l.Source, at)
	y.put(model.child("preload"), true, at)
	if l.Engine != "" {
		y.put(model.child("engine"), l.Engine, l.outside("--engine"))
	}
	return model
}

func (l *loader) readAssignment(y layer, assignment string, targets map[string]target) {
	key, text, ok := strings.Cut(assignment, "=")
	key = strings.TrimSpace(key)
	at := l.outside("--set " + key)
	outer, option, _ := strings.Cut(key, ".")
	if !ok {
		l.add(at, "", "a value is missing. Write --set KEY=VALUE.")
	} else if t, ok := targets[outer]; ok && t.node.shape == optionsBlock {
		if !validLabel(option) {
			l.add(at, "", "name one option. Write --set %s.NAME=VALUE.", outer)
			return
		}
		y.put(t.path.child(option), text, at)
	} else if t, ok := targets[key]; ok {
		l.set(y, t.path, t.node, text, at)
	} else {
		l.add(at, "", "unknown key. %s", l.suggestFlag(key, slices.Sorted(maps.Keys(targets))))
	}
}

func (l *loader) suggestFlag(key string, keys []string) string {
	for _, candidate := range keys {
		if strings.HasSuffix(candidate, "."+key) {
			return fmt.Sprintf("Did you mean %q?", candidate)
		}
	}
	if !l.OneModel() {
		return cmp.Or(didYouMean(key, keys), "With a config file, --set takes only: "+strings.Join(keys, ", ")+".")
	}
	return cmp.Or(didYouMean(key, keys), "Choose from: "+strings.Join(keys, ", ")+". An engine's own keys are written options.NAME.")
}
