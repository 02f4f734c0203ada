package ggufname

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// These words mark side files: drafts, adapters, projectors and other files that are published beside a model.
var (
	draftWord   = regexp.MustCompile(`^(MTP|EAGLE3|DFLASH\d*|DSPARK)$`)
	adapterWord = regexp.MustCompile(`^(LORA|ADAPTER)S?$`)
	// Eagle is also the name of several models.
	sideWord = regexp.MustCompile(draftWord.String() + "|" + adapterWord.String() + `|^(EAGLE\d*|IMATRIX|DRAFT|ASSISTANT|PROJECTOR)$`)
	// looseType also matches names that are not ggml's types, such as IQ2XXS.
	looseType = regexp.MustCompile(`^[IT]?Q\d`)
	sizeWord  = regexp.MustCompile(`^\d+B$`)
)

// Models leaves out the side files, and puts last any much smaller model, which may be a draft by another name.
func (files Files) Models() Files {
	files = files.Only(func(f File) bool { return !f.isProjector() && !f.isDraft() && !f.isMatrix(files) })
	if len(files) == 0 {
		return nil
	}
	var whole, lesser Files
	largest := slices.MaxFunc(files, bySize)
	for _, f := range files {
		switch {
		case !f.isSmallBeside(largest):
			whole = append(whole, f)
		case f.has(sideWord):
			// The word alone settles nothing: m-MTP-Q8_0.gguf is a whole model in one repository, and its MTP head in the next.
		case 2*f.Size >= largest.Size || Files{f, largest}.OneModel():
			whole = append(whole, f)
		default:
			lesser = append(lesser, f)
		}
	}
	return append(whole, lesser...)
}

func bySize(a, b File) int { return cmp.Compare(a.Size, b.Size) }

// isSmallBeside reports that f has less than half the parameters of largest, judging by sizes and types. A name without
// a type is assumed to have 4 bits a weight, or 8 if it adds a side word.
func (f File) isSmallBeside(largest File) bool {
	assumed := 4
	if slices.ContainsFunc(words(f.Name), func(w string) bool { return sideWord.MatchString(w) && !slices.Contains(words(largest.Name), w) }) {
		assumed = 8
	}
	return 2*f.Size*int64(cmp.Or(bits(largest.Type), 8)) < largest.Size*int64(cmp.Or(bits(f.Type), assumed)) && f != largest
}

// MayBeSide reports a name that is not enough to show that a file is a model.
func MayBeSide(name string) bool { return File{Name: name}.has(sideWord) }

// isDraft reports a draft's prefix or folder.
func (f File) isDraft() bool {
	return draftWord.MatchString(words(path.Base(f.Name))[0]) || f.isIn(draftWord.MatchString)
}

// isMatrix tells an importance matrix from a model that was quantized with one. Such a model has a type in its name, or
// is far larger than some other file.
func (f File) isMatrix(all Files) bool {
	return slices.Contains(words(path.Base(f.Name)), "IMATRIX") && f.Type == "" && !f.has(looseType) && f.Size <= 2*slices.MinFunc(all, bySize).Size
}

func (f File) isProjector() bool {
	return strings.Contains(strings.ToUpper(path.Base(f.Name)), "MMPROJ") || f.isIn(func(folder string) bool { return folder == "MMPROJ" })
}

// isIn tests the folders above a file, in upper case.
func (f File) isIn(fits func(folder string) bool) bool {
	return slices.ContainsFunc(strings.Split(strings.ToUpper(path.Dir(f.Name)), "/"), fits)
}

func (f File) has(word *regexp.Regexp) bool {
	return slices.ContainsFunc(words(f.Name), word.MatchString)
}

// Adapters returns the side files that are named as adapters.
func (files Files) Adapters() Files {
	models := files.Models()
	return files.Only(func(f File) bool { return f.has(adapterWord) && !slices.Contains(models, f) })
}

// Projectors returns the mmproj files for a model, F16 first: those in its folder, or else in the nearest one above,
// that share most words with its name. The model "" stands at the top.
func (files Files) Projectors(model string) Files {
	own, models := File{Name: model, Type: Type(model)}.stem(), files.Models()
	// One that names another model's size, such as 8B, is that model's.
	isOthers := func(word string) bool {
		return sizeWord.MatchString(word) && slices.ContainsFunc(own, sizeWord.MatchString) && !slices.Contains(own, word) &&
			slices.ContainsFunc(models, func(m File) bool { return slices.Contains(m.stem(), word) })
	}
	shared := func(f File) int {
		return len(slices.DeleteFunc(f.stem(), func(word string) bool { return !slices.Contains(own, word) }))
	}
	projectors := files.Only(func(f File) bool { return f.isProjector() && !slices.ContainsFunc(f.stem(), isOthers) })
	for dir := path.Dir(model); ; dir = path.Dir(dir) {
		found := projectors.Only(func(f File) bool {
			return path.Dir(f.Name) == dir || strings.EqualFold(path.Dir(f.Name), path.Join(dir, "mmproj"))
		})
		if len(found) > 0 || dir == path.Dir(dir) {
			f16 := []string{"F16"}
			slices.SortFunc(found, func(a, b File) int {
				return cmp.Or(shared(b)-shared(a), Rank(f16, a.Type)-Rank(f16, b.Type), cmp.Compare(a.Name, b.Name))
			})
			return found.Only(func(f File) bool { return shared(f) == shared(found[0]) })
		}
	}
}
