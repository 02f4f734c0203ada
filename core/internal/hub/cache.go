package hub

import (
	"crypto/rand"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// cache is one repository's place in the Hugging Face cache:
//
//	models--org--repo/refs/REVISION            the commit that a branch or tag was at
//	models--org--repo/trees/COMMIT.json        that commit's listing
//	models--org--repo/snapshots/COMMIT/PATH    a link to the blob
//	models--org--repo/blobs/DIGEST             the bytes, named DIGEST.incomplete until checked
//	models--org--repo/tacho/sources/DIGEST     our own addition: the commit and the GGUF file that a source gave
//	models--org--repo/tacho/revisions/DIGEST   and the commits that a revision was at before
//	models--org--repo/tacho/downloads/DIGEST   the files that a model uses
//	models--org--repo/tacho/blobs/DIGEST       a mark on a blob that Tacho downloaded
//	models--org--repo/tacho/links/DIGEST       a mark on a link that Tacho made
//	.locks/models--org--repo/DIGEST.lock       held while downloading a blob
//	.locks/models--org--repo/tacho.lock        shared by Tacho's downloads, and held alone by a removal
type cache struct{ dir, locks string }

func newCache(root, repo string) cache {
	name := "models--" + strings.ReplaceAll(repo, "/", "--")
	return cache{dir: filepath.Join(root, name), locks: filepath.Join(root, ".locks", name)}
}

func (c cache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }
func (c cache) blob(f file) string            { return filepath.Join(c.dir, "blobs", f.digest()) }
func (c cache) lock(f file) string            { return filepath.Join(c.locks, f.digest()+".lock") }
func (c cache) ref(revision string) string    { return filepath.Join(c.dir, "refs", revision) }
func (c cache) tree(commit string) string     { return filepath.Join(c.dir, "trees", commit+".json") }

// commit returns the commit that a revision is cached at, or "".
func (c cache) commit(revision string) string {
	if sha1Pattern.MatchString(revision) {
		return revision
	}
	data, _ := os.ReadFile(c.ref(revision))
	return sha1Pattern.FindString(strings.TrimSpace(string(data)))
}

func (c cache) setCommit(revision, commit string) error {
	if c.commit(revision) == commit {
		return nil
	}
	return c.writeFile(c.ref(revision), []byte(commit))
}

const treeFormat = 1

type treeFile struct {
	Format int     `json:"format_version"`
	Files  listing `json:"files"`
}

// listing returns a commit's listing, or nil if no sound one is cached.
func (c cache) listing(commit string) listing {
	var tree treeFile
	data, err := os.ReadFile(c.tree(commit))
	if err != nil || json.Unmarshal(data, &tree) != nil || tree.Format != treeFormat || tree.Files.check() != nil {
		return nil
	}
	return tree.Files
}

func (c cache) setListing(commit string, files listing) error {
	data, err := json.Marshal(treeFile{Format: treeFormat, Files: files})
	if err != nil {
		return err
	}
	return c.writeFile(c.tree(commit), data)
}

// present lists the files in a commit's snapshot, with their sizes alone.
func (c cache) present(commit string) listing {
	files, snapshot := listing{}, os.DirFS(c.snapshot(commit))
	// What cannot be read, such as a link whose blob was deleted, is not present.
	_ = fs.WalkDir(snapshot, ".", func(name string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(snapshot, name); err == nil && !info.IsDir() {
			files[name] = file{Size: info.Size()}
		}
		return nil
	})
	return files
}

func (c cache) link(commit, name string, f file) error {
	path := filepath.Join(c.snapshot(commit), name)
	target, err := filepath.Rel(filepath.Dir(path), c.blob(f))
	if err != nil {
		return err
	}
	if found, _ := os.Readlink(path); found == target {
		return nil // A new link would fail a load that is reading through this one.
	}
	if err := c.writeFile(c.own("links", commit+"/"+name), nil); err != nil {
		return err
	}
	return c.replace(path, func(temp string) error { return os.Symlink(target, temp) })
}

func (c cache) writeFile(path string, data []byte) error {
	return c.replace(path, func(temp string) error { return os.WriteFile(temp, data, 0o666) })
}

// replace renames what create makes onto path, so that a reader sees the old entry or the new.
func (c cache) replace(path string, create func(temp string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temp := filepath.Join(c.dir, rand.Text()+".tmp")
	defer os.Remove(temp)
	if err := create(temp); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
