package discover

import (
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

// module is a folder in which sentence-transformers keeps a layer of the model above, such as 2_Dense.
var module = regexp.MustCompile(`^\d+_[A-Z]`)

// isPartOfParent reports whether a subfolder of f holds parts of f's models, and no model of its own.
func isPartOfParent(f *folder, name string) bool {
	child := f.folders[name]
	return f.has("modules.json") && module.MatchString(name) ||
		len(child.folders) == 0 && !child.has("config.json") && ggufname.IsSubfolder(name, slices.Collect(maps.Keys(child.files)))
}

// looseModels names a model by its path, and publisher/m-GGUF/m-Q8_0.gguf as the hub does: publisher/m-GGUF:Q8_0.
func looseModels(f *folder, prefix string) (all []candidate) {
	own := strings.TrimSuffix(prefix, "/")
	for _, g := range ggufsIn(f, filepath.Base(f.path)) {
		if g.names = []string{prefix + ggufname.Stem(g.file.Name)}; own != "" && g.file.IsNamedAfter(path.Base(own)) {
			g.names = slices.Insert(g.names, 0, own+":"+g.file.Type)
		}
		all = append(all, g.candidate)
	}
	if c, ok := checkpointIn(f); ok {
		if c.names = []string{own}; own == "" {
			c.names[0] = filepath.Base(f.path)
		}
		all = append(all, c)
	}
	return all
}

// gguf is a model, with its file's name in the folder.
type gguf struct {
	candidate
	file ggufname.File
}

// ggufsIn returns the GGUF models of a folder and of those that belong to it. title is what the folder is called.
func ggufsIn(f *folder, title string) (all []gguf) {
	// The folder's own name may say that it holds adapters.
	top := strings.ReplaceAll(title, "/", "-") + "/"
	if !ggufname.MayBeSide(title) || ggufname.IsSubfolder(title, nil) {
		top = ""
	}
	sizes, parts, unfinished := map[string]int64{}, map[string]map[string]file{}, map[string]bool{}
	add := func(in *folder, prefix string) {
		for name, state := range in.files {
			if ext := path.Ext(name); slices.Contains(downloading, ext) {
				unfinished[ggufname.First(prefix+strings.TrimSuffix(name, ext))] = true
			} else if first := ggufname.First(prefix + name); ggufname.Is(name) {
				if parts[first] == nil {
					parts[first] = map[string]file{}
				}
				sizes[first], parts[first][name] = sizes[first]+state.size, state
			}
		}
	}
	add(f, top)
	for name, child := range f.folders {
		if isPartOfParent(f, name) {
			add(child, top+name+"/")
		}
	}
	var files ggufname.Files
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if !unfinished[name] {
			files = append(files, ggufname.File{Name: name, Type: ggufname.Type(strings.TrimPrefix(name, top)), Size: sizes[name]})
		}
	}
	models := files.EveryModel()
	projectors := files.Pair(models, title)
	for _, m := range models {
		source := filepath.Join(f.path, strings.TrimPrefix(m.Name, top))
		c := candidate{Model: config.Model{Source: source}, id: source, anchor: source}
		if projector, ok := projectors[m.Name]; ok {
			c.Options = sdk.Values{"projector": filepath.Join(f.path, strings.TrimPrefix(projector.Name, top))}
			maps.Copy(parts[m.Name], parts[projector.Name])
		}
		c.Stamp, m.Name = stamp(parts[m.Name]), strings.TrimPrefix(m.Name, top)
		all = append(all, gguf{c, m})
	}
	return all
}

// checkpointIn returns the folder's safetensors model, plain or EXL3. An adapter has no config.json, or no other weights.
func checkpointIn(f *folder) (_ candidate, ok bool) {
	if !f.has("config.json") {
		return candidate{}, false
	}
	own, weights := map[string]file{}, ""
	for name, state := range f.files {
		switch ext := path.Ext(name); {
		case slices.Contains(downloading, ext) && path.Ext(strings.TrimSuffix(name, ext)) == ".safetensors":
			return candidate{}, false
		case ggufname.Is(name) || slices.Contains(downloading, ext):
			continue
		case ext == ".safetensors" && !strings.HasPrefix(name, "adapter_"):
			// The engine takes a file that is none of the model's shards for the whole model.
			if isShard := strings.HasPrefix(name, "model"); isShard == strings.HasPrefix(weights, "model") {
				weights = max(weights, name)
			} else if isShard {
				weights = name
			}
		}
		own[name] = state
	}
	c := candidate{Model: config.Model{Source: f.path, Stamp: stamp(own)}, id: f.path, anchor: filepath.Join(f.path, "config.json")}
	// Given the folder, an engine would take a GGUF file in it.
	f.each("", func(name string, _ *folder) {
		if ggufname.Is(name) {
			c.Source = filepath.Join(f.path, weights)
		}
	})
	return c, weights != ""
}

// Several reports whether a folder must be served as a folder of models, and not as one source. A folder that is a
// valid source stays one, unless it holds a model that the source would leave out. With askedForOne it stays one even
// then.
func Several(dir string, askedForOne bool) bool {
	if dir == "" {
		return false
	}
	dir, _ = filepath.Abs(dir)
	tree, _ := walk(dir)
	// These are the files among which an engine chooses.
	sizes := map[string]int64{}
	tree.each("", func(name string, in *folder) {
		if strings.Count(name, "/") <= 1 {
			sizes[name] = in.files[path.Base(name)].size
		}
	})
	near := ggufname.List(sizes).Models()
	_, isCheckpoint := checkpointIn(tree)
	if !near.OneModel() {
		return !isCheckpoint || !askedForOne
	} else if isCheckpoint || askedForOne && len(near) > 0 {
		return false
	}
	// Files of one name and type in two folders are two models, as are a/model.gguf and b/model.gguf.
	homes := map[string]string{}
	for _, f := range near {
		if home, seen := homes[f.Type]; seen && home != path.Dir(f.Name) {
			return true
		}
		homes[f.Type] = path.Dir(f.Name)
	}
	// As one source, a smaller file with a word such as draft or MTP in its name is a side file. In a folder of several
	// it is a model.
	return slices.ContainsFunc(modelsIn(tree, ""), func(c candidate) bool {
		name, _ := filepath.Rel(dir, c.Source)
		_, isNear := sizes[name]
		return !isNear || !ggufname.Is(name)
	})
}
