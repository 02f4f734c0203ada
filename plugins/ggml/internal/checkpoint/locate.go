package checkpoint

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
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

	files := ggufFiles(src.Path, 2)
	all := files.Models()
	switch matches := all.Tagged(src.Type); {
	case hasWeights && src.Revision != "": // A GGUF beside them was downloaded for another source.
		return "", nil
	case !matches.OneModel():
		return "", hf.Invalid(src.Path, "ambiguous: name a file, or a type that picks one of %s", strings.Join(matches.Names(), ", "))
	case len(matches) > 0:
		return filepath.Join(src.Path, matches[0].Name), nil
	case hasWeights, hasConfig && (len(all) == 0 || src.Revision != ""):
		return "", nil
	case len(all) > 0:
		return "", hf.Invalid(src.Path, "no GGUF file of type %s among %s", src.Type, strings.Join(all.Names(), ", "))
	case len(files) > 0:
		return "", hf.Invalid(src.Path, "the folder holds no model, only side files such as drafts and projectors: %s", strings.Join(files.Names(), ", "))
	}
	return "", hf.Invalid(src.Path, "the folder holds no model: no GGUF file, and no %s with safetensors", hf.ConfigFile)
}

// ggufFiles lists the GGUF files in a folder, to the given depth. Repositories keep their split files one level down.
func ggufFiles(dir string, levels int) ggufname.Files {
	sizes, folder := map[string]int64{}, os.DirFS(dir)
	for _, name := range namesIn(dir, levels) {
		// A broken link is listed, so that reading it says what is wrong.
		if info, err := fs.Stat(folder, name); err != nil {
			sizes[name] = 0
		} else if !info.IsDir() {
			sizes[name] = info.Size()
		}
	}
	return ggufname.List(sizes)
}

// namesIn lists the names of the GGUF files in a folder, to the given depth. It skips hidden files.
func namesIn(dir string, levels int) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") {
			continue
		} else if ggufname.Is(name) {
			names = append(names, name)
		}
		if levels > 1 && !entry.Type().IsRegular() {
			for _, below := range namesIn(filepath.Join(dir, name), levels-1) {
				names = append(names, name+"/"+below)
			}
		}
	}
	return names
}

// Projector returns the mmproj file of a source's repository or folder, or "". It does not look beside a named file,
// nor choose among projectors whose names differ in more than their type, since those may belong to another model.
func Projector(src sdk.Source) string { return beside(src, src.Path, ggufname.Files.Projectors) }

// HeadFile returns the mtp- file of a GGUF source, or "". Unlike [Projector] it also looks beside a named file, since
// another model's head cannot change a reply.
func HeadFile(src sdk.Source) string {
	path, _ := locateGGUF(src)
	switch info, err := os.Stat(src.Path); {
	case path == "" || err != nil:
		return ""
	case info.IsDir():
		return beside(src, src.Path, ggufname.Files.Heads)
	}
	dir := filepath.Dir(path)
	if ggufname.IsSubfolder(filepath.Base(dir), []string{filepath.Base(path)}) {
		dir = filepath.Dir(dir)
	}
	// Check the names first, since reading every file's size is slow in a folder of thousands.
	if src.Revision == "" && !slices.ContainsFunc(namesIn(dir, 2), ggufname.MayBeHead) {
		return ""
	}
	return beside(src, dir, ggufname.Files.Heads)
}

// beside picks a companion file from a source's repository, or else from dir.
func beside(src sdk.Source, dir string, pick func(all ggufname.Files, model string) ggufname.Files) string {
	if root, _, downloaded := strings.Cut(src.Path, "/snapshots/"+src.Revision); downloaded && src.Revision != "" {
		dir = filepath.Join(root, "snapshots", src.Revision)
	}
	path, _ := locateGGUF(src) // Inspect reports what is wrong.
	model, _ := filepath.Rel(dir, path)
	found := pick(ggufFiles(dir, strings.Count(model, "/")+2), model)
	if len(found) == 0 || src.Revision == "" && !found.OneModel() {
		return ""
	}
	return filepath.Join(dir, found[0].Name)
}
