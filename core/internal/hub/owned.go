package hub

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/tacho/tacho/sdk/ggufname"
)

// use is one line of a download's record. It names a file that the model needs, whoever downloaded that file.
type use struct {
	// Source has the GGUF file that was chosen, however the source was written.
	Source               Source
	Commit, Name, Digest string
}

// link and blob are paths in the repository's folder.
func (u use) link() string { return filepath.Join("snapshots", u.Commit, u.Name) }
func (u use) blob() string { return filepath.Join("blobs", u.Digest) }

func (u use) isValid() bool {
	return sha1Pattern.MatchString(u.Commit) && isLocal(u.Name) && u.Source.check() == nil &&
		(sha1Pattern.MatchString(u.Digest) || sha256Pattern.MatchString(u.Digest))
}

func (c cache) repoLock() *flock.Flock { return newLock(filepath.Join(c.locks, "tacho.lock")) }

// recordUses records that the source uses files. Lines are only appended, so processes lose none of each other's.
func (r *repo) recordUses(commit string, names []string, files listing) error {
	src := Source{Repo: r.src.Repo, Revision: r.src.Revision, File: r.model}
	if src.Revision == "main" {
		src.Revision = ""
	}
	if r.model == "" {
		src.Type = r.src.Type
	}
	record := r.cache.own("downloads", src.String())
	known, lines := readUses(record), []byte{}
	for _, name := range names {
		if u := (use{src, commit, name, files[name].digest()}); u.isValid() && !slices.Contains(known, u) {
			line, _ := json.Marshal(u)
			lines = fmt.Appendf(lines, "\n%s", line) // A line that was cut short spoils no other.
		}
	}
	if len(lines) == 0 {
		return nil
	} else if err := os.MkdirAll(filepath.Dir(record), 0o777); err != nil {
		return err
	}
	out, err := os.OpenFile(record, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = out.Write(lines)
	return errors.Join(err, out.Close())
}

func readUses(record string) (uses []use) {
	data, _ := os.ReadFile(record)
	for line := range bytes.Lines(data) {
		if u := (use{}); json.Unmarshal(line, &u) == nil && u.isValid() && !slices.Contains(uses, u) {
			uses = append(uses, u)
		}
	}
	return uses
}

// stamp distinguishes the blob that Tacho wrote from one that was edited, or that another program downloaded again.
func stamp(info fs.FileInfo) []byte { return fmt.Append(nil, info.Size(), info.ModTime().UnixNano()) }

// markBlob records that Tacho writes the file at path. Until that is whole, the mark is empty.
func (c cache) markBlob(digest, path string, whole bool) error {
	if !whole {
		return c.writeFile(c.own("blobs", digest), nil)
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return c.writeFile(c.own("blobs", digest), stamp(info))
}

// ownBlob returns the blob, or its unfinished download, if that is provably Tacho's.
func (c cache) ownBlob(u use) (name string, _ fs.FileInfo) {
	mark, err := os.ReadFile(c.own("blobs", u.Digest))
	if dir, _ := os.Lstat(filepath.Join(c.dir, "blobs")); err != nil || dir == nil || !dir.IsDir() {
		return "", nil
	}
	for _, name := range []string{u.blob(), u.blob() + Incomplete} {
		info, err := os.Lstat(filepath.Join(c.dir, name))
		if err == nil && info.Mode().IsRegular() && (bytes.Equal(mark, stamp(info)) || len(mark) == 0 && name != u.blob()) {
			return name, info
		}
	}
	return "", nil
}

// ownsLink reports a link that Tacho made, and that is as it was.
func (c cache) ownsLink(u use) bool {
	target, _ := os.Readlink(filepath.Join(c.dir, u.link()))
	want, _ := filepath.Rel(filepath.Dir(u.link()), u.blob())
	return target == want && exists(c.own("links", u.Commit+"/"+u.Name))
}

// Download is a model that Tacho has used from the cache, at all the commits that its revision has been at.
type Download struct {
	// Source has a File for a GGUF model, and perhaps a Type for a checkpoint.
	Source Source
	// Paths are what it has resolved to, the latest last.
	Paths []string
	// Size is that of its files, and Own that of those which Tacho downloaded.
	Size, Own int64
	// Incomplete says that files are missing.
	Incomplete bool

	record string
	uses   []use
}

// Downloads lists the models that Tacho has used from the cache. It makes no request.
func (c *Client) Downloads() (all []Download) {
	entries, _ := os.ReadDir(c.cacheDir) // There is no such folder before the first download.
	for _, entry := range entries {
		all = append(all, cache{dir: filepath.Join(c.cacheDir, entry.Name())}.downloads()...)
	}
	return all
}

func (c cache) downloads() (all []Download) {
	dir := filepath.Dir(c.own("downloads", ""))
	records, _ := os.ReadDir(dir)
	for _, record := range records {
		d := Download{record: filepath.Join(dir, record.Name())}
		if d.uses = readUses(d.record); len(d.uses) == 0 {
			continue
		}
		d.Source = d.uses[0].Source
		if newCache(filepath.Dir(c.dir), d.Source.Repo).dir == c.dir { // Otherwise the folder is someone's copy.
			c.measure(&d)
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Download) int { return cmp.Compare(a.Source.String(), b.Source.String()) })
	return all
}

func (c cache) measure(d *Download) {
	latest, counted, weights := d.uses[len(d.uses)-1].Commit, map[string]bool{}, false
	for _, u := range d.uses {
		if path := filepath.Join(c.snapshot(u.Commit), d.Source.File); !slices.Contains(d.Paths, path) {
			d.Paths = append(d.Paths, path)
		}
		linked, err := os.Stat(filepath.Join(c.dir, u.link()))
		d.Incomplete = d.Incomplete || err != nil && u.Commit == latest
		weights = weights || ggufname.Is(u.Name) || path.Ext(u.Name) == ".safetensors"
		switch _, own := c.ownBlob(u); {
		case counted[u.Digest]:
		case own != nil:
			d.Size, d.Own = d.Size+own.Size(), d.Own+own.Size()
		case err == nil:
			d.Size += linked.Size()
		}
		counted[u.Digest] = true
	}
	d.Incomplete = d.Incomplete || !weights
}

// IsUnder reports that a source names the download's repository and revision, or its path, and no type or file.
func (d Download) IsUnder(src Source) bool {
	return src.Type+src.File == "" && (slices.Contains(d.Paths, src.Path) || d.Source.Repo == src.Repo && d.Source.revision() == src.revision())
}

// Matching picks the downloads that a source may mean. A path must be one that a download has resolved to.
func (c *Client) Matching(all []Download, src Source) []Download {
	only := func(from []Download, keep func(Download) bool) []Download {
		return slices.DeleteFunc(slices.Clone(from), func(d Download) bool { return !keep(d) })
	}
	if src.Repo == "" {
		return only(all, func(d Download) bool { return slices.Contains(d.Paths, src.Path) && d.Source.Type == src.Type })
	}
	all = only(all, func(d Download) bool { return d.Source.Repo == src.Repo && d.Source.revision() == src.revision() })
	if recordedAs := newCache(c.cacheDir, src.Repo).record(src).name; recordedAs != "" {
		return only(all, func(d Download) bool { return d.Source.File == recordedAs })
	}
	if same := only(all, func(d Download) bool { return d.Source.Type == src.Type && d.Source.File == src.File }); len(same) > 0 || src.Type+src.File == "" {
		return same
	}
	return only(all, func(d Download) bool {
		name := d.Source.File
		if ggufname.Is(src.File) {
			first := ggufname.Parts(src.File)[0]
			return strings.EqualFold(name, first) || strings.EqualFold(path.Base(name), first)
		}
		return strings.HasPrefix(name, src.File) && (src.Type == "" || len(ggufname.List(map[string]int64{name: 1}).Tagged(src.Type)) > 0)
	})
}
