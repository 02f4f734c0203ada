// Package discover finds the models in folders: loose GGUF files and checkpoints, Ollama's store and the Hugging Face cache.
// It goes by names, sizes and manifests, so it reads no model format. It writes nothing and uses no network.
//
// A model's name follows from its own path, and its Stamp from its own files, so other files change neither and a rescan
// replaces only what changed. [Finder.name] resolves the few clashes.
//
// Start at [Finder.Find]. tree.go is the bounded walk, and each layout has a file of its own.
package discover

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/core/config"
)

// Finder scans the same folders repeatedly. It is not safe for concurrent use.
type Finder struct {
	roots []string
	log   hclog.Logger
	trees []*folder
	// models are those found in trees. names maps each one's id to its name.
	models map[string]config.Model
	names  map[string]string
	// problems holds the errors of the last scan, so that each is logged once.
	problems map[string]bool
}

// New returns a finder for absolute folders, which need not exist.
func New(folders []string, log hclog.Logger) *Finder { return &Finder{roots: folders, log: log} }

// candidate is a model that has no name yet.
type candidate struct {
	config.Model
	// names lists the names that it could have, the best first. If all are taken, it gets the first plus a digest of
	// its id.
	names []string
	// id is an absolute path that no other model has.
	id string
	// anchor is the file whose age is the model's.
	anchor string
	// hasMessages is true of a Modelfile with MESSAGE lines.
	hasMessages bool
}

// Find returns the models by name. The caller must not change them.
func (f *Finder) Find() map[string]config.Model {
	trees, problems := make([]*folder, len(f.roots)), map[string]bool{}
	for i, root := range f.roots {
		var met []string
		trees[i], met = walk(root)
		for n, problem := range met {
			const maxLogged = 10
			if problems[problem] = true; !f.problems[problem] && n < maxLogged {
				f.log.Warn("a folder of models cannot be read in full", "error", hclog.Quote(problem))
			}
		}
	}
	if f.problems = problems; !reflect.DeepEqual(trees, f.trees) {
		var all []candidate
		for _, tree := range trees {
			all = append(all, modelsIn(tree, "")...)
		}
		f.trees = trees
		f.name(all)
	}
	return f.models
}

// modelsIn reads a folder by its kind. prefix is its path from the root with a final slash, or "" for the root.
func modelsIn(f *folder, prefix string) (all []candidate) {
	switch repo, isCached := cachedRepo(f); {
	case isCached:
		return hubModels(f, repo)
	case strings.HasPrefix(filepath.Base(f.path), "datasets--"), f.has("model_index.json"): // A data set, or an image generator.
		return nil
	case isOllamaStore(f):
		all = ollamaModels(f)
	}
	all = append(all, looseModels(f, prefix)...)
	for name, child := range f.folders {
		if !isPartOfParent(f, name) {
			all = append(all, modelsIn(child, prefix+name+"/")...)
		}
	}
	return all
}

// name gives each model its best free name. A model keeps a name that it already has, and among new ones the oldest
// chooses first.
func (f *Finder) name(all []candidate) {
	// A request may leave out :latest, so that does not tell two names apart.
	bare := func(name string) string { return strings.TrimSuffix(name, ":latest") }
	wanted, ages := map[string]int{}, map[string]int64{}
	for _, c := range all {
		wanted[bare(c.names[0])]++
	}
	for _, c := range all {
		var stat unix.Stat_t
		// Use ctime, which a copy or an archive cannot set back as it can mtime.
		if f.names[c.id] == "" && wanted[bare(c.names[0])] > 1 && unix.Lstat(c.anchor, &stat) == nil {
			ages[c.id] = stat.Ctim.Nano()
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(f.names[b.id], f.names[a.id]), cmp.Compare(ages[a.id], ages[b.id]), cmp.Compare(a.id, b.id))
	})
	models, names, owners := map[string]config.Model{}, map[string]string{}, map[string]string{}
	for _, c := range all {
		// A folder within another of the folders is walked twice.
		if names[c.id] != "" {
			continue
		}
		name := f.names[c.id]
		if name == "" {
			digest := sha256.Sum256([]byte(c.id))
			choices := slices.Concat(c.names, []string{fmt.Sprintf("%s~%.3x", c.names[0], digest)})
			for i := range choices {
				choices[i] = printable(choices[i])
			}
			i := slices.IndexFunc(choices, func(name string) bool { return owners[bare(name)] == "" })
			if i < 0 {
				continue
			} else if name = choices[i]; i > 0 {
				f.log.Warn("two models would have one name, so the newer has a longer one",
					"name", choices[0], "older", hclog.Quote(owners[bare(choices[0])]), "newer", hclog.Quote(c.id), "served_as", name)
			}
		}
		if c.hasMessages && f.names[c.id] == "" {
			f.log.Warn("the MESSAGE lines of the model's Modelfile are left out of its chats", "model", name)
		}
		models[name], names[c.id], owners[bare(name)] = c.Model, name, c.id
	}
	f.models, f.names = models, names
}

// printable makes a name safe for a terminal, a metric's label and JSON.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
			return '_'
		}
		return r
	}, name)
}

// stamp is a digest of the sizes, times and permissions of a model's files.
func stamp(files map[string]file) string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintln(sum, name, files[name])
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}
