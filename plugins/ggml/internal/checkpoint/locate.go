package checkpoint

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/hf"
	"github.com/tacho/tacho/sdk"
)

// locateGGUF returns the first GGUF file of a source, or "" if the source is safetensors.
func locateGGUF(src sdk.Source) (string, error) {
	info, err := os.Stat(src.Path)
	if err != nil {
		return "", hf.FileError(src.Path, err)
	}
	if info.IsDir() {
		return chooseInFolder(src)
	}
	head, err := hf.Peek(src.Path)
	switch {
	case err != nil:
		return "", err
	case !bytes.HasPrefix(head, ggufMagic) && strings.HasSuffix(src.Path, ".safetensors"):
		return "", nil
	}
	return splitPart(src.Path, 1), nil
}

func chooseInFolder(src sdk.Source) (string, error) {
	entries, err := os.ReadDir(src.Path)
	if err != nil {
		return "", hf.FileError(src.Path, err)
	}
	hasConfig := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == hf.ConfigFile })
	hasWeights := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".safetensors") })

	all := ggufModels(src.Path)
	matches := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !hasType(name, src.Type) })
	switch {
	case len(matches) == 1:
		return filepath.Join(src.Path, matches[0]), nil
	case len(matches) > 1:
		return "", hf.Invalid(src.Path, "ambiguous: name a file, or a type that picks one of %s", strings.Join(matches, ", "))
	case hasWeights, hasConfig && (len(all) == 0 || src.Revision != ""):
		return "", nil
	case len(all) > 0:
		return "", hf.Invalid(src.Path, "no GGUF file of type %s among %s", src.Type, strings.Join(all, ", "))
	}
	return "", hf.Invalid(src.Path, "the folder holds no model: no GGUF file, and no %s with safetensors", hf.ConfigFile)
}

// ggufModels lists the models in a folder by their first files. It looks one level down too,
// where repositories keep their split files.
func ggufModels(dir string) []string {
	top, _ := fs.Glob(os.DirFS(dir), "[^.]*")
	below, _ := fs.Glob(os.DirFS(dir), "[^.]*/[^.]*")
	var names []string
	for _, name := range slices.Concat(top, below) {
		base := strings.ToLower(filepath.Base(name))
		companion := strings.Contains(base, "mmproj") || strings.HasPrefix(base, "imatrix") || strings.HasSuffix(base, "imatrix.gguf")
		if strings.HasSuffix(base, ".gguf") && !companion {
			names = append(names, splitPart(name, 1))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// hasType reports whether a file's name holds the whole type: F16 is not in BF16, nor Q4_K in Q4_K_M.
func hasType(name, typ string) bool {
	if typ == "" {
		return true
	}
	found, _ := regexp.MatchString(`(?i)(^|[-._/])`+regexp.QuoteMeta(typ)+`[-./]`, name)
	return found
}
