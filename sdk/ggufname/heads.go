package ggufname

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// Gemma 4's MTP head is called its assistant.
	headWord = regexp.MustCompile(`^(MTP|ASSISTANT)$`)
	// fillerWord says nothing of which model a head is for.
	fillerWord = regexp.MustCompile(headWord.String() + `|^(HEAD|MODEL|DRAFT)$`)
	// numberWord is a version or a size, as in Qwen3.5-35B-A3B.
	numberWord = regexp.MustCompile(`^[AE]?\d+[BM]?$`)
)

// Drafts returns the side files that are named as drafts, of any kind.
func (files Files) Drafts() Files {
	models := files.Models()
	return files.Only(func(f File) bool {
		return (f.has(draftWord) || f.has(headWord)) && !slices.Contains(models, f) && !f.isProjector() && !f.isMatrix(files)
	})
}

// Heads returns the MTP files for a model, the nearest to its weight type first: those in its folder, or else in the
// nearest one above, that spell most of its name. A folder called MTP counts as the one that holds it.
// A file whose name has words that the model's lacks, or fits another model as well, is left out.
func (files Files) Heads(model string) Files {
	own, models := File{Name: model, Type: Type(model)}, files.Models()
	if own.isDraft() {
		return nil
	}
	heads := files.Drafts().Only(func(f File) bool {
		isRival := func(m File) bool { return f.isFor(m) && !slices.Equal(m.family(), own.family()) }
		return f.Name != model && f.isHead() && f.isFor(own) && !slices.ContainsFunc(models, isRival)
	})
	distance := func(f File) int {
		d := cmp.Or(bits(f.Type), 16) - cmp.Or(bits(own.Type), 4)
		return max(d, -d)
	}
	byFit := func(a, b File) int { return cmp.Or(len(b.home())-len(a.home()), len(b.subject())-len(a.subject())) }
	slices.SortStableFunc(heads, func(a, b File) int { return cmp.Or(byFit(a, b), distance(a)-distance(b)) })
	return heads.Only(func(f File) bool { return byFit(f, heads[0]) == 0 })
}

func (f File) isHead() bool {
	isOtherKind := func(word string) bool { return draftWord.MatchString(word) && !headWord.MatchString(word) }
	return f.has(headWord) && !slices.ContainsFunc(words(f.Name), isOtherKind)
}

// isFor reports that a model lies in or below a head's folder, and has the head's words in a row.
func (f File) isFor(model File) bool {
	inRow := func(words []string) string { return strings.Join(append([]string{""}, words...), "-") + "-" }
	return strings.HasPrefix(model.Name, f.home()) && strings.Contains(inRow(model.subject()), inRow(f.subject()))
}

// home is a file's folder, above any MTP folder, with a final slash. At the top it is "".
func (f File) home() string {
	dir, _ := path.Split(f.Name)
	folders := strings.SplitAfter(dir, "/")
	if i := slices.IndexFunc(folders, func(name string) bool { return strings.EqualFold(name, "MTP/") }); i >= 0 {
		return strings.Join(folders[:i], "")
	}
	return dir
}

// subject is the words of a name that say which model it is, or is for.
func (f File) subject() []string {
	stem := f.stem()
	if i := slices.IndexFunc(stem, looseType.MatchString); i >= 0 {
		stem = stem[:i]
	}
	return slices.DeleteFunc(stem, fillerWord.MatchString)
}

// family is the first word of a model's name, and its numbers. A publisher's variants of one model share them.
func (f File) family() []string { return familyOf(f.subject()) }

func familyOf(subject []string) (family []string) {
	for i, word := range subject {
		if i == 0 || numberWord.MatchString(word) {
			family = append(family, word)
		}
	}
	return family
}
