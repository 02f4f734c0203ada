package hub

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// preferred orders the types for a source that names none.
var preferred = []string{"Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "F16", "BF16"}

var (
	typePattern  = regexp.MustCompile(`(?:^|_)([IT]?Q\d(?:_[A-Z\d]{1,3})*|(?:BF|FP?)(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)(?:_|$)`)
	splitPattern = regexp.MustCompile(`^(.*-)(\d{5})(-of-(\d{5})\.gguf)$`)
)

// choice is what resolving a repository downloads.
type choice struct {
	files []string
	// gguf says that the files are the parts of one model, in order.
	gguf bool
	// exact says that it is a GGUF of the type asked for, or of the default type.
	exact bool
	// projector is the mmproj file that goes with a GGUF model, or "".
	projector string
}

type chooser func(files listing, weightType string) (choice, error)

// choose picks a GGUF model if there is one of that type, or if there are no safetensors to make one from.
// Otherwise it picks the files that describe the checkpoint.
func choose(files listing, weightType string) (choice, error) {
	var small []string
	var safetensors bool
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch ext := path.Ext(name); {
		case name == "1_Pooling/config.json": // sentence-transformers keeps an embedding model's pooling there
			small = append(small, name)
		case strings.Contains(name, "/"):
		case ext == ".safetensors":
			safetensors = true
		case ext == ".json" || ext == ".jinja" || name == "tokenizer.model":
			small = append(small, name)
		}
	}

	models := ggufModels(files)
	types := slices.Sorted(maps.Keys(models))
	var wanted []string
	switch {
	case weightType != "":
		wanted = []string{plainFloat(weightType), "UD-" + weightType}
	case !safetensors:
		wanted = slices.Concat(preferred, types)
	}
	for i, t := range wanted {
		if first, ok := models[t]; ok {
			parts := splitParts(first)
			for _, part := range parts {
				if _, ok := files[part]; !ok {
					return choice{}, notFound("a part of the model is missing: " + part)
				}
			}
			return choice{files: parts, gguf: true, exact: i == 0, projector: projector(files, "")}, nil
		}
	}

	switch {
	case len(models) > 0 && !safetensors:
		if types[0] == "" {
			types[0] = models[""] + " (chosen when no type is named)"
		}
		return choice{}, notFound(fmt.Sprintf("there is no GGUF of type %s, only %s", weightType, strings.Join(types, ", ")))
	case len(small) == 0:
		return choice{}, notFound("the repository holds neither a GGUF model nor a config.json")
	}
	return choice{files: small}, nil
}

// ggufModels returns, for each type, the first file of its model. Where several share a type the largest
// is taken, as the others are helpers such as drafts.
func ggufModels(files listing) map[string]string {
	models, sizes := map[string]string{}, map[string]int64{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		weightType, lower := typeOf(name), strings.ToLower(name)
		if !isGGUF(name) || isProjector(name) || weightType == "" && strings.Contains(lower, "imatrix") {
			continue
		}
		parts := splitParts(name)
		var size int64
		for _, part := range parts {
			size += files[part].Size
		}
		if best, seen := sizes[weightType]; !seen || size > best {
			models[weightType], sizes[weightType] = parts[0], size
		}
	}
	return models
}

func isGGUF(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

// typeOf returns the last weight type that a path spells, or "".
func typeOf(name string) string {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return strings.ContainsRune("-./", r) })
	for i, word := range slices.Backward(words) {
		m := typePattern.FindStringSubmatch(word)
		switch {
		case m == nil:
		case i > 0 && words[i-1] == "UD": // a publisher's own mix, which may sit beside the plain type
			return "UD-" + m[1]
		default:
			return plainFloat(m[1])
		}
	}
	return ""
}

// plainFloat spells FP16 and FP32 as ggml does.
func plainFloat(weightType string) string {
	return cmp.Or(map[string]string{"FP16": "F16", "FP32": "F32"}[weightType], weightType)
}

// splitParts names every part of the model that a file belongs to.
func splitParts(name string) []string {
	m := splitPattern.FindStringSubmatch(name)
	if m == nil {
		return []string{name}
	}
	count, _ := strconv.Atoi(m[4]) // five digits
	parts := make([]string, max(count, 1))
	for i := range parts {
		parts[i] = fmt.Sprintf("%s%05d%s", m[1], i+1, m[3])
	}
	return parts
}
