package ggufname

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
)

// File is a GGUF file, or all the parts of a split one.
type File struct {
	// Name is the first part's path, with slashes.
	Name string
	Type string
	Size int64
}

// Files is in order of preference.
type Files []File

var (
	// nearestBits orders types by how near they come to Q4_K_M.
	nearestBits = []int{4, 5, 3, 6, 8, 2, 1, 16, 32}
	// usualTypes come before the others of their width.
	usualTypes = []string{
		"Q4_K_M", "Q4_K", "Q4_K_XL", "Q4_K_L", "Q4_K_S", "IQ4_NL", "IQ4_XS", "MXFP4", "MXFP4_MOE", "Q4_0",
		"Q5_K_M", "Q5_K", "Q3_K_M", "Q3_K", "Q6_K", "Q8_0", "F16",
	}
)

// List finds the GGUF files among paths with their sizes. The first is the one to take if no type is named.
func List(sizes map[string]int64) Files {
	totals := map[string]int64{}
	for name, size := range sizes {
		if Is(name) {
			totals[First(name)] += size
		}
	}
	var files Files
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		files = append(files, File{Name: name, Type: Type(name), Size: totals[name]})
	}
	var float File
	for _, f := range files {
		if bits(f.Type) >= 16 && f.Size > float.Size {
			float = f
		}
	}
	ranks := map[string][]int{}
	for _, f := range files {
		ranks[f.Name] = f.rank(float)
	}
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Or(slices.Compare(ranks[a.Name], ranks[b.Name]), bySize(b, a)) })
	return files
}

// rank is lower for the file to prefer. Words after the type mark a variant, such as one for certain hardware.
// A name without a type is last, unless its size beside the largest float's shows that it is quantized.
func (f File) rank(float File) []int {
	if f.Type == "" && float.Size > 0 {
		if width := int(math.Round(float64(f.Size) / float64(float.Size) * float64(bits(float.Type)))); width >= 2 && width <= 9 {
			return []int{Rank(nearestBits, 16), -1, Rank(nearestBits, width)}
		}
	}
	plain, mix := strings.CutPrefix(f.Type, "UD-")
	variant := !strings.HasSuffix(shortFloats.Replace(spelled(f.Name)), f.Type)
	rank := []int{Rank(nearestBits, bits(f.Type)), Rank(usualTypes, plain), 0}
	if mix {
		rank[2] += 2
	}
	if variant {
		rank[2]++
	}
	return rank
}

// Rank returns a value's index in an order of preference. A value that is not in it comes last.
func Rank[T comparable](order []T, value T) int {
	if i := slices.Index(order, value); i >= 0 {
		return i
	}
	return len(order)
}

// Only returns the files that pass a test.
func (files Files) Only(keep func(File) bool) Files {
	return slices.DeleteFunc(slices.Clone(files), func(f File) bool { return !keep(f) })
}

// Tagged returns the files that fit a tag best: a weight type in upper case or, as for llama.cpp, any whole words
// of a name. All fit the empty tag.
func (files Files) Tagged(tag string) Files {
	if tag == "" {
		return files
	}
	weightType := shortFloats.Replace(tag)
	// The float in m-BF16-Q4_0.gguf is what the file was made from.
	isFloat := Type(tag) == weightType && bits(weightType) >= 16
	inName := func(f File) bool { return strings.Contains("-"+spelled(f.Name)+"-", "-"+dashed(tag)+"-") }
	for _, fits := range []func(File) bool{
		func(f File) bool { return f.Type == weightType && inName(f) },
		func(f File) bool { return f.Type == weightType },
		func(f File) bool { return f.Type == "UD-"+weightType },
		func(f File) bool { return !isFloat && inName(f) },
	} {
		if found := files.Only(fits); len(found) > 0 {
			return found
		}
	}
	return nil
}

// OneModel reports whether the files' names differ only in their types.
func (files Files) OneModel() bool {
	return !slices.ContainsFunc(files, func(f File) bool { return !slices.Equal(f.stem(), files[0].stem()) })
}

// stem is the words of a file's name, without its folder and its type.
func (f File) stem() []string {
	_, name := path.Split(f.Name)
	return words(strings.Replace(shortFloats.Replace(spelled(name)), f.Type, "", 1))
}

// Names lists the files in alphabetical order.
func (files Files) Names() []string {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.Name
	}
	slices.Sort(names)
	return names
}
