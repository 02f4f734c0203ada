package checkpoint

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// origin is a source that has led to a conversion. Copies of a checkpoint share a conversion, which then has several.
type origin struct {
	// Path is the checkpoint's folder or weight file, with no link among its folders. It is empty if the source was the
	// conversion itself, which is then kept for good.
	Path    string
	Type    string
	Version int
	// Sum identifies the content, and Sizes has each file's by its name.
	Sum   string
	Sizes map[string]int64
	// Folders are the checkpoint's and those above it, as far as they are on the same file system.
	Folders []folderID
}

// folderID tells a folder from what is at its path while its disk is unmounted, or in another container.
type folderID struct{ Path, ID string }

func identifyFolder(path string) (_ folderID, device string, err error) {
	var s unix.Stat_t
	var disk unix.Statfs_t
	err = errors.Join(unix.Stat(path, &s), unix.Statfs(path, &disk))
	return folderID{path, fmt.Sprint(disk.Type, disk.Fsid.Val, s.Ino)}, fmt.Sprint(s.Dev), err
}

func (f folderID) isThere() bool {
	now, _, err := identifyFolder(f.Path)
	return err == nil && now == f
}

// origin describes the source at path, which has been identified.
func (c conversion) origin(path string) origin {
	dir, _ := filepath.Abs(c.folder.Dir)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	o := origin{Path: dir, Type: c.typ.name, Version: convert.Version, Sum: fmt.Sprintf("%x", c.source.Sum), Sizes: map[string]int64{}}
	if path != c.folder.Dir {
		o.Path = filepath.Join(dir, filepath.Base(path))
	}
	for _, name := range c.folder.Files() {
		if info, err := os.Stat(c.folder.Path(name)); err == nil {
			o.Sizes[name] = info.Size()
		}
	}
	for _, first, _ := identifyFolder(dir); ; dir = filepath.Dir(dir) {
		folder, device, err := identifyFolder(dir)
		if err != nil || device != first || slices.Contains(o.Folders, folder) {
			return o
		}
		o.Folders = append(o.Folders, folder)
	}
}

// lost says why the source can no longer lead to its conversion. It returns "" if it can, and in any doubt.
// loading is the source that is being loaded, whose content is known.
func (o origin) lost(loading origin) string {
	const deleted, changed = "its source was deleted", "its source has changed"
	switch {
	case o.Path == "" || len(o.Folders) == 0:
		return ""
	case o.Version < convert.Version:
		return "an older converter made it"
	case !o.diskIsThere():
		return ""
	case o.Path == loading.Path && o.Version == loading.Version && o.Sum != loading.Sum:
		return changed
	}
	for name, size := range o.Sizes {
		path := filepath.Join(o.Folders[0].Path, name)
		if isGone(path) {
			return deleted
		} else if info, err := os.Stat(path); err == nil && info.Size() != size { // A broken link may lead to another disk.
			return changed
		}
	}
	return ""
}

// diskIsThere reports that the nearest folder that is left is the one that was there, or that a new checkpoint has
// taken the old one's place.
func (o origin) diskIsThere() bool {
	if len(o.Folders) > 1 && o.Folders[1].isThere() && exists(filepath.Join(o.Folders[0].Path, hf.ConfigFile)) {
		return true
	}
	nearest := slices.IndexFunc(o.Folders, func(f folderID) bool { return !isGone(f.Path) })
	return nearest >= 0 && o.Folders[nearest].isThere()
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// save does its best, as a read-only folder must serve.
func (o origin) save(dir string) {
	data, _ := json.Marshal(o)
	path, temp := filepath.Join(dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(o.Path)))), filepath.Join(dir, rand.Text())
	if old, _ := os.ReadFile(path); slices.Equal(old, data) {
		return
	}
	defer os.Remove(temp)
	if os.MkdirAll(dir, 0o755) == nil && os.WriteFile(temp, data, 0o644) == nil {
		_ = os.Rename(temp, path)
	}
}

// readOrigins gives one that cannot be read as the zero origin, which is never lost.
func readOrigins(dir string) (origins []origin) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []origin{{}}
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			var o origin
			if data, _ := os.ReadFile(filepath.Join(dir, entry.Name())); json.Unmarshal(data, &o) != nil {
				o = origin{}
			}
			origins = append(origins, o)
		}
	}
	return origins
}
