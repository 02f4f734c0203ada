package ggufname

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file is for a folder that may hold unrelated models. There, sizes and nearness prove less than in a repository.

const (
	// leastBits is fewer bits a weight than any whole model has, and far more than a head or an adapter has for each of
	// the model's weights.
	leastBits = 1
	// mostAdapter is the largest file that is taken for an adapter or a matrix by its name alone.
	mostAdapter = 1 << 30
)

var parameters = regexp.MustCompile(`(?i)(?:^|[-_/ ])(\d+(?:\.\d+)?)([BM])(?:[-_./ ]|$)`)

// EveryModel leaves out the side files. Unlike [Files.Models], it never judges a file by another model's size.
func (files Files) EveryModel() Files {
	var largest map[string]File
	return files.Only(func(f File) bool {
		switch {
		case f.isProjector() || f.isDraft():
			return false
		case !f.has(sideWord):
			return true
		}
		if count := f.parameters(); count > 0 {
			return float64(f.Size) >= count*leastBits/8
		}
		if f.has(adapterWord) || f.isMatrix(Files{f}) {
			return f.Size > mostAdapter
		}
		if largest == nil {
			largest = files.largestByFamily()
		}
		return !f.isSmallBeside(largest[strings.Join(f.family(), "-")])
	})
}

func (files Files) largestByFamily() map[string]File {
	largest := map[string]File{}
	for _, f := range files {
		if family := strings.Join(f.family(), "-"); f.Size >= largest[family].Size {
			largest[family] = f
		}
	}
	return largest
}

// parameters is the count that a file's own name states, or else its folder's, or 0.
func (f File) parameters() float64 {
	for _, name := range []string{path.Base(f.Name), f.Name} {
		if m := parameters.FindStringSubmatch(name); m != nil {
			count, _ := strconv.ParseFloat(m[1], 64)
			return count * map[string]float64{"B": 1e9, "M": 1e6}[strings.ToUpper(m[2])]
		}
	}
	return 0
}

// Pair returns the projector of each model that surely has one, by their names. All lie in the folder that is named.
// A projector that names a model is that model's. One that names none, such as mmproj-F16.gguf, is for the folder's only
// model, or else for the one after which the folder is named.
func (files Files) Pair(models Files, folder string) map[string]File {
	projectors := files.Only(File.isProjector)
	if len(projectors) == 0 {
		return nil
	}
	f16 := []string{"F16"}
	slices.SortStableFunc(projectors, func(a, b File) int { return Rank(f16, a.Type) - Rank(f16, b.Type) })
	// bySubject has the models under each run of words in their names, so that thousands of files pair quickly.
	bySubject, subjects := map[string]Files{}, map[string]bool{}
	for _, m := range models {
		subject := m.subject()
		subjects[strings.Join(subject, "-")] = true
		for from := range subject {
			for to := from + 1; to <= len(subject); to++ {
				run := strings.Join(subject[from:to], "-")
				bySubject[run] = append(bySubject[run], m)
			}
		}
	}
	pairs, fit := map[string]File{}, map[string]int{}
	for _, p := range projectors {
		subject := slices.DeleteFunc(p.subject(), func(word string) bool { return word == "MMPROJ" })
		owners := bySubject[strings.Join(subject, "-")]
		switch {
		case len(owners) > 0:
			if slices.ContainsFunc(owners, func(m File) bool { return !slices.Equal(m.family(), owners[0].family()) }) {
				owners = owners.Only(func(m File) bool { return slices.Equal(m.subject(), subject) })
			}
		case len(subjects) == 1 && (len(subject) == 0 || slices.Equal(familyOf(subject), models[0].family())):
			owners = models
		case len(subject) == 0:
			owners = models.Only(func(m File) bool { return m.IsNamedAfter(folder) })
		}
		for _, m := range owners {
			if _, paired := pairs[m.Name]; !paired || len(subject) > fit[m.Name] {
				pairs[m.Name], fit[m.Name] = p, len(subject)
			}
		}
	}
	return pairs
}

// IsNamedAfter reports a file whose name is a folder's and a weight type, as m-Q8_0.gguf is in m or in m-GGUF.
func (f File) IsNamedAfter(folder string) bool {
	return f.Type != "" && slices.Equal(f.stem(), slices.DeleteFunc(words(folder), func(word string) bool { return word == "GGUF" }))
}

// IsSubfolder reports the name of a folder whose files belong with those above it: the parts of one weight type,
// as in Q8_0/m-Q8_0-00001-of-00002.gguf, or side files.
func IsSubfolder(folder string, files []string) bool {
	if upper := strings.ToUpper(folder); upper == "MMPROJ" || draftWord.MatchString(upper) {
		return true
	}
	own := File{Name: folder + ".gguf", Type: Type(folder)}
	isPart := func(name string) bool { return splitPattern.MatchString(name) && Stem(name) == folder }
	return own.Type != "" && (len(own.stem()) == 0 || slices.ContainsFunc(files, isPart))
}

// MayBeHead is a quick test that every head's path passes.
func MayBeHead(name string) bool {
	name = strings.ToUpper(name)
	return strings.Contains(name, "MTP") || strings.Contains(name, "ASSISTANT")
}
