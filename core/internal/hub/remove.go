package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Outcome is what became of one file in a removal.
type Outcome struct {
	Name string
	Size int64
	// Kept is why it stays, or "".
	Kept string
	// Foreign says that it stays because it is not known to be Tacho's.
	Foreign bool
}

// Remove deletes the files of a download that Tacho fetched itself and that nothing else uses. The record goes last,
// so a removal that was interrupted can be run again.
func (c *Client) Remove(d Download, report func(Outcome)) error {
	r := removal{cache: newCache(c.cacheDir, d.Source.Repo), report: report}
	unlock, err := r.lockOutDownloads(d)
	defer unlock()
	if err != nil {
		return err
	}
	// Through a root, no link among the folders can lead a deletion out of the repository.
	if info, err := os.Lstat(r.dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a plain folder, and Tacho follows no link to remove files", r.dir)
	} else if r.root, err = os.OpenRoot(r.dir); err != nil {
		return err
	}
	defer r.root.Close()
	uses := readUses(d.record)
	r.others = slices.DeleteFunc(r.downloads(), func(other Download) bool { return other.record == d.record })
	if err := r.findLinks(); err != nil {
		return err
	}
	for _, step := range []func([]use) error{r.removeLinks, r.removeBlobs} {
		if err := step(uses); err != nil {
			return err
		}
	}
	return r.removeRecords(d)
}

type removal struct {
	cache
	root   *os.Root
	report func(Outcome)
	others []Download
	// links maps the path of every symbolic link in the cache to the entry that it points to.
	links map[string]fs.FileInfo
}

// lockOutDownloads fails if Tacho is downloading from the repository, or another program one of the files.
func (r *removal) lockOutDownloads(d Download) (unlock func(), _ error) {
	paths := []string{r.repoLock().Path()}
	for _, u := range d.uses {
		paths = append(paths, r.lock(file{BlobID: u.Digest}))
	}
	var closers []func() error
	unlock = func() {
		for _, closeLock := range closers {
			_ = closeLock()
		}
	}
	if err := os.MkdirAll(r.locks, 0o777); err != nil {
		return unlock, err
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		lock := newLock(path)
		closers = append(closers, lock.Close)
		if free, err := lock.TryLock(); err != nil {
			return unlock, err
		} else if !free {
			return unlock, fmt.Errorf("%s is being downloaded: try again when that has ended", d.Source.Repo)
		}
	}
	return unlock, nil
}

// findLinks looks through the whole cache, as nothing keeps one repository from linking to another's blobs.
func (r *removal) findLinks() error {
	r.links = map[string]fs.FileInfo{}
	const separator = string(filepath.Separator)
	return filepath.WalkDir(filepath.Dir(r.dir)+separator, func(path string, entry fs.DirEntry, err error) error {
		if err != nil && strings.HasPrefix(path, r.dir+separator) {
			return fmt.Errorf("finding what else uses the files: %w", err)
		} else if err != nil || entry.Type()&fs.ModeSymlink == 0 {
			return nil
		}
		target, _ := os.Readlink(path)
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + separator + target
		}
		if info, err := os.Lstat(target); err == nil {
			r.links[path] = info
		}
		return nil
	})
}

// linkTo returns a link to an entry of the repository's folder, or "".
func (r *removal) linkTo(name string) string {
	entry, _ := r.root.Lstat(name)
	for path, target := range r.links {
		if os.SameFile(entry, target) {
			return path
		}
	}
	return ""
}

// userOf names another download with such a use, or returns "".
func (r *removal) userOf(matches func(use) bool) string {
	for _, other := range r.others {
		if slices.ContainsFunc(other.uses, matches) {
			return other.Source.String()
		}
	}
	return ""
}

// remove takes a path in the repository's folder, which may be absolute.
func (r *removal) remove(path string) error {
	if err := r.root.Remove(r.inside(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *removal) inside(path string) string {
	return strings.TrimPrefix(path, r.dir+string(filepath.Separator))
}

// removeLinks comes first, since a link with no blob makes the cache invalid.
func (r *removal) removeLinks(uses []use) error {
	for _, u := range uses {
		own, _ := r.ownBlob(u)
		// Keep the link to a blob that is not Tacho's, since nothing else may lead to that blob.
		isLast := own != u.blob() && exists(filepath.Join(r.dir, u.blob()))
		shared := r.userOf(func(other use) bool { return other.link() == u.link() }) != "" || r.linkTo(u.link()) != ""
		if r.ownsLink(u) && !isLast && !shared {
			if err := r.remove(u.link()); err != nil {
				return err
			}
			delete(r.links, filepath.Join(r.dir, u.link()))
		}
		if _, err := r.root.Lstat(u.link()); errors.Is(err, fs.ErrNotExist) {
			if err := errors.Join(r.remove(r.own("links", u.Commit+"/"+u.Name)), r.pruneSnapshot(u)); err != nil {
				return err
			}
		}
	}
	return nil
}

// pruneSnapshot removes the folders that a link has left empty. Before the snapshot itself goes, each revision that
// names it returns to a former commit or is forgotten.
func (r *removal) pruneSnapshot(u use) error {
	snapshot := r.snapshot(u.Commit)
	for dir := filepath.Dir(u.Name); dir != "."; dir = filepath.Dir(dir) {
		r.removeIfEmpty(filepath.Join(snapshot, dir))
	}
	if entries, err := os.ReadDir(snapshot); err != nil || len(entries) > 0 {
		return nil
	}
	err := fs.WalkDir(r.root.FS(), "refs", func(ref string, _ fs.DirEntry, _ error) error {
		revision := strings.TrimPrefix(ref, "refs/")
		if r.commit(revision) != u.Commit || revision == u.Commit {
			return nil
		}
		for _, former := range r.formerCommits(revision) {
			if former != u.Commit && exists(r.snapshot(former)) {
				return r.setCommit(revision, former)
			}
		}
		return r.remove(ref)
	})
	if err == nil {
		r.removeIfEmpty(snapshot)
	}
	return err
}

func (r *removal) removeIfEmpty(dir string) {
	if info, err := r.root.Lstat(r.inside(dir)); err == nil && info.IsDir() {
		_ = r.remove(dir)
	}
}

func (r *removal) removeBlobs(uses []use) error {
	seen := map[string]bool{}
	for _, u := range slices.Backward(uses) {
		if seen[u.Digest] {
			continue
		}
		seen[u.Digest] = true
		name, info := r.ownBlob(u)
		if info == nil {
			if info, err := os.Stat(filepath.Join(r.dir, u.link())); err == nil {
				r.report(Outcome{Name: u.Name, Size: info.Size(), Kept: "Tacho did not download it, or it was changed since", Foreign: true})
			}
			continue
		}
		o := Outcome{Name: u.Name, Size: info.Size()}
		if user := r.userOf(func(other use) bool { return other.Digest == u.Digest }); user != "" {
			o.Kept = user + " uses it"
		} else if link := r.linkTo(name); link != "" {
			o.Kept, o.Foreign = link+" links to it", true
		} else if err := r.remove(name); err != nil {
			return err
		} else if err := r.remove(r.own("blobs", u.Digest)); err != nil {
			return err
		}
		r.report(o)
	}
	return nil
}

// removeRecords deletes the records that tie sources to the removed file, and then the repository's folder if only
// records are left in it.
func (r *removal) removeRecords(d Download) error {
	dir := filepath.Dir(r.recordPath(Source{}))
	records, _ := os.ReadDir(dir)
	for _, entry := range records {
		path := filepath.Join(dir, entry.Name())
		if recordedAs := readRecord(path); recordedAs.name == d.Source.File && !exists(filepath.Join(r.snapshot(recordedAs.commit), recordedAs.name)) {
			if err := r.remove(path); err != nil {
				return err
			}
		}
	}
	if len(r.others) > 0 || r.holdsFiles() {
		return r.remove(d.record)
	}
	// huggingface_hub warns of a repository with no snapshots folder, so that goes just before the repository's own.
	for _, name := range []string{"refs", "trees", "blobs", "tacho", "snapshots"} {
		if err := r.root.RemoveAll(name); err != nil {
			return err
		}
	}
	_ = os.Remove(r.dir) // Another program may have left folders.
	return nil
}

// holdsFiles reports anything but folders, listings and Tacho's records.
func (r *removal) holdsFiles() bool {
	return fs.WalkDir(r.root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch top, _, _ := strings.Cut(path, "/"); {
		case err != nil:
			return err
		case entry.IsDir() && (path == "trees" || path == "tacho"):
			return fs.SkipDir
		case !entry.IsDir() && (top != "refs" || !entry.Type().IsRegular()):
			return fs.ErrExist
		}
		return nil
	}) != nil
}
