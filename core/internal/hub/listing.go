package hub

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/tacho/tacho/sdk/ggufname"
)

var (
	sha1Pattern   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// listing holds a commit's files by path.
type listing map[string]file

// file is an entry of a listing, as huggingface_hub caches it.
type file struct {
	Size      int64  `json:"size"`
	BlobID    string `json:"blob_id"`
	LFSSHA256 string `json:"lfs_sha256,omitempty"`
	LFSSize   int64  `json:"lfs_size,omitempty"`
	XetHash   string `json:"xet_hash,omitempty"`
}

// digest is the file's checksum, and its name among the blobs.
func (f file) digest() string { return cmp.Or(f.LFSSHA256, f.BlobID) }

// newHash returns the hash whose sum over the file's bytes must equal its digest.
func (f file) newHash() hash.Hash {
	if f.LFSSHA256 != "" {
		return sha256.New()
	}
	h := sha1.New()
	fmt.Fprintf(h, "blob %d\x00", f.Size)
	return h
}

func (l listing) ggufs() ggufname.Files {
	sizes := map[string]int64{}
	for name, f := range l {
		sizes[name] = f.Size
	}
	return ggufname.List(sizes)
}

// lacks returns the first of the names that is not listed, or "".
func (l listing) lacks(names []string) string {
	for _, name := range names {
		if _, ok := l[name]; !ok {
			return name
		}
	}
	return ""
}

// hasAtTop reports a file with one of the extensions, outside any folder.
func (l listing) hasAtTop(extensions ...string) bool {
	for name := range l {
		if path.Dir(name) == "." && slices.Contains(extensions, path.Ext(name)) {
			return true
		}
	}
	return false
}

// hasWeights reports a model in any format. Safetensors with no config may be calibration data.
func (l listing) hasWeights() bool {
	described := l.lacks([]string{"config.json"}) == "" || l.lacks([]string{"adapter_config.json"}) == ""
	return described && l.hasAtTop(".safetensors", ".bin") || len(l.ggufs().Models())+len(l.inPieces()) > 0
}

// check validates the names and digests, because they become paths in the cache.
func (l listing) check() error {
	for name, f := range l {
		if !isLocal(name) {
			return fmt.Errorf("the hub lists a file outside the repository: %q", name)
		}
		if !sha256Pattern.MatchString(f.LFSSHA256) && (f.LFSSHA256 != "" || !sha1Pattern.MatchString(f.BlobID)) {
			return fmt.Errorf("the hub lists %q with a malformed checksum", name)
		}
	}
	return nil
}

// FolderFiles returns the sizes of the files in a local source's folder, by their relative paths. Like the ggml engine,
// it looks one level deep and skips hidden names.
func FolderFiles(dir string) map[string]int64 {
	sizes, folder := map[string]int64{}, os.DirFS(dir)
	for _, pattern := range []string{"[^.]*", "[^.]*/[^.]*"} {
		names, _ := fs.Glob(folder, pattern)
		for _, name := range names {
			if info, err := fs.Stat(folder, name); err == nil && !info.IsDir() {
				sizes[name] = info.Size()
			}
		}
	}
	return sizes
}
