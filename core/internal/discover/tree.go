package discover

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// maxEntries and maxDepth bound the walk of one folder.
	maxEntries = 200_000
	maxDepth   = 16
	// maxReadBytes bounds a manifest, or another file that is read here.
	maxReadBytes = 4 << 20
)

// folder is a folder as a walk saw it. Two walks are equal if nothing that affects a model has changed.
type folder struct {
	path    string
	files   map[string]file
	folders map[string]*folder
}

// file is a regular file, or with a zero mode a link that leads nowhere.
type file struct {
	size, modified int64
	// These are recorded so that a chmod or a chown causes a refused model to be inspected again.
	mode        fs.FileMode
	user, group uint32
}

func (f *folder) has(name string) bool {
	_, ok := f.files[name]
	return ok
}

// below returns the folder of that name, or an empty one.
func (f *folder) below(name string) *folder {
	if child := f.folders[name]; child != nil {
		return child
	}
	return &folder{path: filepath.Join(f.path, name)}
}

// each visits all the files below, with their paths from f.
func (f *folder) each(prefix string, visit func(name string, in *folder)) {
	for name := range f.files {
		visit(prefix+name, f)
	}
	for name, child := range f.folders {
		child.each(prefix+name+"/", visit)
	}
}

// read opens only what the walk found to be a small regular file, so it waits for no FIFO.
func (f *folder) read(name string) ([]byte, error) {
	path := filepath.Join(f.path, name)
	if !f.has(name) {
		return nil, fmt.Errorf("%s is missing", path)
	} else if f.files[name].size > maxReadBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxReadBytes>>20)
	}
	return os.ReadFile(path)
}

// walker reads one tree. It enters each folder once: by its own path if it lies in the tree, and otherwise by the oldest
// link to it. So a new link renames nothing.
type walker struct {
	seen     map[[2]uint64]bool
	queue    []step
	links    []step
	entries  int
	problems []string
}

// step is a folder to enter.
type step struct {
	parent *folder
	name   string
	depth  int
	// keepAll keeps files of any name, since those in a store have no extension.
	keepAll bool
	linked  time.Time
}

// walk returns the tree under root, and the errors that kept it from seeing everything.
func walk(root string) (*folder, []string) {
	w := &walker{seen: map[[2]uint64]bool{}}
	// A link to a folder above, such as / or .., leads out of what the operator meant.
	if path, err := filepath.EvalSymlinks(root); err == nil {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			if info, err := os.Stat(filepath.Dir(path)); err == nil {
				w.seen[identity(info)] = true
			}
		}
	}
	above := &folder{path: root, folders: map[string]*folder{}}
	for w.queue = []step{{parent: above}}; len(w.queue)+len(w.links) > 0 && w.entries <= maxEntries; {
		if len(w.queue) == 0 {
			w.followLinks()
			continue
		}
		next := w.queue[0]
		w.queue = w.queue[1:]
		if err := w.enter(next); err != nil {
			w.problems = append(w.problems, err.Error())
		}
	}
	if w.entries > maxEntries {
		w.problems = append(w.problems, fmt.Sprintf("%s holds more than %d files and folders, and the deepest are left out", root, maxEntries))
	}
	return above.below(""), w.problems
}

func (w *walker) followLinks() {
	w.queue, w.links = w.links, nil
	slices.SortStableFunc(w.queue, func(a, b step) int { return a.linked.Compare(b.linked) })
}

func identity(info fs.FileInfo) [2]uint64 {
	stat := info.Sys().(*syscall.Stat_t)
	return [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS.
}

func (w *walker) enter(s step) error {
	f := &folder{path: filepath.Join(s.parent.path, s.name), files: map[string]file{}, folders: map[string]*folder{}}
	if s.depth > maxDepth {
		return fmt.Errorf("%s is more than %d folders deep", f.path, maxDepth)
	}
	dir, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil || w.seen[identity(info)] {
		return err
	}
	w.seen[identity(info)], s.parent.folders[s.name] = true, f
	entries, err := dir.ReadDir(maxEntries - w.entries + 1)
	w.entries += len(entries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "lost+found" {
			w.add(f, entry, s)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (w *walker) add(f *folder, entry fs.DirEntry, from step) {
	name, isLink := entry.Name(), entry.Type() == fs.ModeSymlink
	next := step{parent: f, name: name, depth: from.depth + 1, keepAll: from.keepAll || slices.Contains(storeFolders, name)}
	matters := from.keepAll || slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
	if entry.IsDir() {
		w.queue = append(w.queue, next)
		return
	} else if !matters && !isLink {
		return
	}
	switch info, err := os.Stat(filepath.Join(f.path, name)); {
	case err != nil:
		if matters && isLink {
			f.files[name] = file{}
		} else if errors.Is(err, fs.ErrPermission) {
			w.problems = append(w.problems, err.Error())
		}
	case info.IsDir():
		if link, err := entry.Info(); err == nil {
			next.linked = link.ModTime()
			w.links = append(w.links, next)
		}
	case matters && info.Mode().IsRegular():
		stat := info.Sys().(*syscall.Stat_t)
		f.files[name] = file{info.Size(), info.ModTime().UnixNano(), info.Mode(), stat.Uid, stat.Gid}
	}
}

var (
	// storeFolders are Ollama's, and the Hugging Face cache's.
	storeFolders = []string{"manifests", "manifests-v2", "blobs", "refs"}
	extensions   = slices.Concat([]string{".gguf", ".safetensors", ".json", ".jinja", ".model"}, downloading)
	// downloading are the endings of what aria2, browsers and others keep beside a file until it is whole.
	downloading = []string{".aria2", ".part", ".crdownload"}
)
