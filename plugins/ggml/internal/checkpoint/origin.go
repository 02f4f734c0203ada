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

// origin records a source that a conversion was made from. Copies of a checkpoint share one conversion, which then has
// several origins.
type origin struct {
	// Path is the checkpoint's folder or weight file, with symbolic links to folders resolved. It is empty if the
	// conversion itself was named as a source, and it is then never removed.
	Path    string
	Type    string
	Version int
	// Sum is the hash of the content, and Sizes has each file's size by name.
	Sum   string
	Sizes map[string]int64
	// Folders has the checkpoint's folder and its ancestors on the same file system.
	Folders []folderID
}

// folderID identifies a folder by file system and inode. That tells it from whatever is at its path while its disk is
// unmounted, or in another container.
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

// origin describes the source at path. c.source must be set.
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

// staleReason returns why this source can no longer use its conversion. It returns "" if it can, or if in doubt.
// loading is the source being loaded now, whose content is known.
func (o origin) staleReason(loading origin) string {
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

// diskIsThere reports whether the source's disk is mounted. That holds if its nearest surviving folder is the recorded
// one, or if a new checkpoint has replaced it in the same parent folder.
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

// save writes the record to dir. It ignores errors, since a read-only store must still serve.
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

// readOrigins reads a conversion's records. One that cannot be read becomes the zero origin, which is never stale.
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
