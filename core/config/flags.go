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
	switch source := cmp.Or(l.ModelsDir, l.Source); {
	case source != "" && l.File != "" && source == l.environ["TACHO_SOURCE"]:
		l.add(l.outside("TACHO_SOURCE"), "", "it cannot go with TACHO_CONFIG. Unset one, or add the source to the file as a model block.")
	case l.ModelsDir != "" && l.Name != "":
		l.add(l.outside("--name"), "", "the folder holds several models, and each has its own name. Give the path of one, or leave --name out.")
	case source != "" && l.File != "":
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
	} else if l.File == "" {
		if l.ModelsDir != "" {
			l.set(y, "models_dir", root.child("models_dir"), []any{l.ModelsDir}, l.outside("SOURCE"))
		}
		if l.Engine != "" {
			y.put(modelDefaults.child("engine"), l.Engine, l.outside("--engine"))
		}
		l.walk("", root.child(string(modelDefaults)), func(path keyPath, n *node) {
			targets[path.join(".")] = target{modelDefaults.child(string(path)), n}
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
	outer, option := key, ""
	if dot := strings.LastIndex(key, "."); dot >= 0 && targets[key].node == nil {
		outer, option = key[:dot], key[dot+1:]
	}
	switch t, known := targets[outer]; {
	case !ok:
		l.add(at, "", "a value is missing. Write --set KEY=VALUE.")
	case known && t.node.takesAnyKey():
		if !validLabel(option) {
			l.add(at, "", "name one key. Write --set %s.NAME=VALUE.", outer)
			return
		}
		y.put(t.path.child(option), text, at)
	case known && outer == key:
		l.set(y, t.path, t.node, text, at)
	default:
		l.add(at, "", "unknown key. %s", l.suggestFlag(key, slices.Sorted(maps.Keys(targets))))
	}
}

func (l *loader) suggestFlag(key string, keys []string) string {
	// The keys of model_defaults are left out, as they would double the list.
	shared := func(key string) bool { return strings.HasPrefix(key, string(modelDefaults)+".") }
	if !shared(key) {
		keys = slices.DeleteFunc(keys, shared)
	}
	for _, candidate := range keys {
		if strings.HasSuffix(candidate, "."+key) {
			return fmt.Sprintf("Did you mean %q?", candidate)
		}
	}
	if l.File != "" {
		return cmp.Or(didYouMean(key, keys), "With a config file, --set takes only: "+strings.Join(keys, ", ")+", and the keys of model_defaults.")
	}
	return cmp.Or(didYouMean(key, keys), "Choose from: "+strings.Join(keys, ", ")+". An engine's own keys are written options.NAME.")
}
