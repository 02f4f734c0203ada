package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"

	"github.com/tacho/tacho/sdk"
)

// Options are the inputs of [Load]. Each function is required unless its comment says otherwise.
type Options struct {
	// File is the config file, if there is one.
	File string
	// Listen is --listen, if it was given.
	Listen string
	// Source, Engine and Name are those of `tacho serve SOURCE`: one preloaded model, and no file.
	Source, Engine, Name string
	// ModelsDir stands in place of Source, for a folder of several models.
	ModelsDir string
	// Set holds each --set KEY=VALUE. KEY is a top-level key or, with Source or ModelsDir, a key of a model.
	Set []string
	// NoModels accepts a config that has none, for a command that wants only the other keys.
	NoModels bool
	// Environ is os.Environ().
	Environ []string
	// Describe returns an engine's options and request keys. It is called once for each engine that a model may use,
	// and never for an engine whose block has a mistake.
	Describe func(name string, blocks map[string]Engine) (sdk.Plugin, error)
	// ChooseEngine says which of [DefaultEngines] takes a source, or "" if it cannot tell without downloading.
	ChooseEngine func(source, dir string, blocks map[string]Engine) string
	// Inspect has an engine check the options of a model that needs no source.
	Inspect func(m Model, blocks map[string]Engine) error
	// BeforeChecks, which may be nil, sees the merged config before any engine is started.
	BeforeChecks func(*Config)
	// Excuse, which may be nil, reports whether an engine's error should fail only that model, and not the whole
	// config.
	Excuse func(model string, err error) bool
	// CheckTemplate says whether a chat template can be read and compiled.
	CheckTemplate func(path string) error
	// CheckSource says whether a source is well formed. A missing file is not a mistake in the config.
	CheckSource func(source, dir string) error
}

// OneModel reports that the command line declares the model: by its source, or by an engine that needs none.
func (o Options) OneModel() bool { return o.ModelsDir == "" && (o.Source != "" || o.Engine != "") }

// Load returns the merged configuration, or an error with one line for each problem:
// "file:line: message", with a variable or a flag in place of file:line where that is the cause.
func Load(o Options) (*Config, error) {
	l, err := newLoader(o)
	if err != nil {
		return nil, err
	}
	file, variables, flags := newLayer(), newLayer(), newLayer()
	if !l.checkArguments() || !l.readFile(file) {
		return nil, l.err()
	}
	// Variables and defaults apply to the blocks that the file and the flags declare, so they are read last.
	l.readFlags(flags)
	l.readVariables(variables)
	c, err := l.merge(l.defaults(), l.inherited(file, variables, flags), file, variables, flags)
	if err != nil {
		return nil, fmt.Errorf("merging the configuration: %w", err)
	}
	c.SecretVariables = l.secretVariables(c.Keys)
	if o.BeforeChecks != nil {
		o.BeforeChecks(c)
	}
	l.checkEmptySecrets(c)
	l.check(c)
	if err := l.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// loader is the state of one Load.
type loader struct {
	Options
	problems
	environ map[string]string
	// readForKeys names the variables that env() read for a key's secret.
	readForKeys []string
	workDir     string
	// text is the content of the file.
	text []byte
	// top is the origin of the configuration as a whole.
	top origin
	// labels lists the labelled blocks of each kind, in the order of their declaration.
	labels map[keyPath][]string
	// origins holds where each labelled block was declared and, after merge, where the winning value of each key was
	// set.
	origins map[keyPath]origin
	// plugins caches the results of Describe.
	plugins map[string]description
}

func newLoader(o Options) (*loader, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working directory: %w", err)
	}
	l := &loader{
		Options: o,
		environ: map[string]string{},
		workDir: workDir,
		labels:  map[keyPath][]string{},
		origins: map[keyPath]origin{},
		plugins: map[string]description{},
	}
	for _, entry := range o.Environ {
		name, value, _ := strings.Cut(entry, "=")
		l.environ[name] = value
	}
	l.top = l.outside("command line")
	if o.File != "" {
		path, err := l.absolute(o.File, workDir)
		if err != nil {
			return nil, fmt.Errorf("%s: the path %w", o.File, err)
		}
		l.File = path
		l.top = origin{name: o.File, line: 1, dir: filepath.Dir(path)}
	}
	return l, nil
}

// outside returns the origin of a variable or a flag.
func (l *loader) outside(name string) origin { return origin{name: name, dir: l.workDir} }

// layer holds the values from one source of settings: the defaults, the file, the variables or the flags.
type layer struct {
	values  map[string]any
	origins map[keyPath]origin
}

func newLayer() layer { return layer{map[string]any{}, map[keyPath]origin{}} }

func (y layer) put(path keyPath, value any, at origin) {
	y.values[string(path)], y.origins[path] = value, at
}

// set checks a value and puts it in the layer. A wrong one is reported and left out.
func (l *loader) set(y layer, path keyPath, n *node, value any, at origin) {
	value, err := l.convert(n, value, at)
	if err != nil {
		l.add(at, path, "%s %v. %s", n.Name, err, n.hint())
		return
	}
	y.put(path, value, at)
}

// declare records a labelled block.
func (l *loader) declare(kind keyPath, label string, at origin) {
	l.labels[kind] = append(l.labels[kind], label)
	l.origins[kind.child(label)] = at
}

// walk visits each key inside n, and each block that takes any key, in every labelled block that is declared.
func (l *loader) walk(path keyPath, n *node, visit func(keyPath, *node)) {
	if n.open {
		visit(path, n)
	}
	for _, child := range n.children {
		path := path.child(child.Name)
		switch child.shape {
		case block:
			l.walk(path, child, visit)
		case labelledBlock:
			for _, label := range l.labels[path] {
				l.walk(path.child(label), child, visit)
			}
		default:
			visit(path, child)
		}
	}
}

func (l *loader) defaults() layer {
	y := newLayer()
	l.walk("", root, func(path keyPath, n *node) {
		if text, ok := n.tag.Lookup("default"); ok {
			y.values[string(path)] = fromText(n.Type, text)
		}
	})
	return y
}

// merge lets each layer override those before it.
func (l *loader) merge(layers ...layer) (*Config, error) {
	// An empty block must still exist, so that its missing keys are reported.
	blocks := newLayer()
	for path := range l.origins {
		blocks.values[string(path)] = map[string]any{}
	}
	k := koanf.New(delimiter)
	for _, y := range append([]layer{blocks}, layers...) {
		if err := k.Load(confmap.Provider(y.values, delimiter), nil); err != nil {
			return nil, err
		}
		maps.Copy(l.origins, y.origins)
	}
	c := &Config{Dir: l.top.dir, OneModel: l.OneModel()}
	return c, k.Unmarshal("", c)
}

// originOf returns where a key was set or, if it was not, where its block begins.
func (l *loader) originOf(path keyPath) origin {
	for ; path != ""; path = path.parent() {
		if at, ok := l.origins[path]; ok {
			return at
		}
	}
	return l.top
}

// fail reports a problem with a merged value.
func (l *loader) fail(path keyPath, format string, args ...any) {
	l.add(l.originOf(path), path, format, args...)
}
