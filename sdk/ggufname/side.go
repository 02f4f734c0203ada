package ggufname

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// The words that mark side files: those that are published beside a model, and are none.
var (
	draftWords   = []string{"MTP", "EAGLE3", "DFLASH", "DSPARK"}
	adapterWords = []string{"LORA", "LORAS", "ADAPTER", "ADAPTERS"}
	sideWords    = slices.Concat(draftWords, adapterWords, []string{"IMATRIX", "DRAFT", "ASSISTANT"})
)

// Models leaves out the side files.
func (files Files) Models() Files {
	files = files.Only(func(f File) bool { return !f.isProjector() && !f.isNamedAsSide() })
	if len(files) == 0 {
		return nil
	}
	// Inside a name, such a word settles nothing: m-MTP-Q8_0.gguf is a whole model in one repository,
	// and only its MTP head in the next. The size tells which.
	largest := slices.MaxFunc(files, func(a, b File) int { return cmp.Compare(a.Size, b.Size) })
	return files.Only(func(f File) bool {
		return f.count(sideWords) <= largest.count(sideWords) || 2*f.parameters() >= largest.parameters()
	})
}

// MayBeSide reports a name that is not enough to show that a file is a model.
func MayBeSide(name string) bool { return File{Name: name}.count(sideWords) > 0 }

// isNamedAsSide reports a draft's prefix or folder, or an importance matrix.
func (f File) isNamedAsSide() bool {
	name, folders := words(path.Base(f.Name)), strings.Split(strings.ToUpper(path.Dir(f.Name)), "/")
	return slices.Contains(draftWords, name[0]) || f.Type == "" && slices.Contains(name, "IMATRIX") ||
		slices.ContainsFunc(folders, func(folder string) bool { return slices.Contains(draftWords, folder) })
}

func (f File) isProjector() bool {
	name := strings.ToLower(f.Name)
	return strings.Contains(path.Base(name), "mmproj") || path.Base(path.Dir(name)) == "mmproj"
}

func (f File) count(among []string) int {
	return len(slices.DeleteFunc(words(f.Name), func(word string) bool { return !slices.Contains(among, word) }))
}

// parameters is a rough count, for comparing files of different types.
func (f File) parameters() int64 { return f.Size * 8 / int64(cmp.Or(bits(f.Type), 8)) }

// Adapters returns the side files that are named as adapters.
func (files Files) Adapters() Files {
	models := files.Models()
	return files.Only(func(f File) bool { return f.count(adapterWords) > 0 && !slices.Contains(models, f) })
}

// Projectors returns the mmproj files for a model, F16 first: those in its folder, or else in the nearest one above.
// The model "" stands at the top.
func (files Files) Projectors(model string) Files {
	for dir := path.Dir(model); ; dir = path.Dir(dir) {
		found := files.Only(func(f File) bool {
			return f.isProjector() && (path.Dir(f.Name) == dir || strings.EqualFold(path.Dir(f.Name), path.Join(dir, "mmproj")))
		})
		if len(found) > 0 || dir == path.Dir(dir) {
			f16 := []string{"F16"}
			slices.SortFunc(found, func(a, b File) int { return cmp.Or(Rank(f16, a.Type)-Rank(f16, b.Type), cmp.Compare(a.Name, b.Name)) })
			return found
		}
	}
}
