package hub

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// record ties a source to the GGUF file that it resolved to, so that later downloads do not change its meaning. The
// commit may be "".
type record struct{ name, commit string }

// own returns the path of one of Tacho's own records in the repository's folder.
func (c cache) own(kind, key string) string {
	return filepath.Join(c.dir, "tacho", kind, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}

func (c cache) recordPath(src Source) string {
	return c.own("sources", src.revision()+":"+src.Type+src.File)
}

func readRecord(path string) record {
	data, _ := os.ReadFile(path)
	commit, name, _ := strings.Cut(string(data), "\n")
	return record{name: name, commit: sha1Pattern.FindString(commit)}
}

func (c cache) record(src Source) record { return readRecord(c.recordPath(src)) }

// setRecord ignores errors, because a read-only cache must still work.
func (c cache) setRecord(src Source, r record) {
	if c.record(src) != r {
		_ = c.writeFile(c.recordPath(src), []byte(r.commit+"\n"+r.name))
	}
}

// recorded lists the files that any source has resolved to.
func (c cache) recorded() (names []string) {
	dir := filepath.Dir(c.recordPath(Source{}))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, readRecord(filepath.Join(dir, entry.Name())).name)
	}
	return names
}

// formerCommits lists those that a revision was cached at, the latest first.
func (c cache) formerCommits(revision string) []string {
	data, _ := os.ReadFile(c.own("revisions", revision))
	return slices.DeleteFunc(strings.Fields(string(data)), func(commit string) bool { return !sha1Pattern.MatchString(commit) })
}

// keepFormerCommit keeps the files cached at a commit usable after the revision has moved on. The repository's bare
// name accepts any cached model, so it is first tied to the one that it resolves to now.
func (r *repo) keepFormerCommit(commit string) error {
	bare := repo{src: Source{Repo: r.src.Repo, Revision: r.src.Revision}, cache: r.cache}
	if picked, ok := bare.cachedChoice(commit); ok && picked.gguf && r.cache.record(bare.src).name == "" {
		r.cache.setRecord(bare.src, record{name: picked.files[0]})
	}
	others := slices.DeleteFunc(r.cache.formerCommits(r.src.revision()), func(other string) bool { return other == commit })
	return r.cache.writeFile(r.cache.own("revisions", r.src.revision()), []byte(commit+"\n"+strings.Join(others, "\n")))
}

// commitInUse returns the commit at which the source is cached, or else the revision's, or "".
func (r *repo) commitInUse() string {
	revision, earlier := r.src.revision(), r.earlier()
	current := r.cache.commit(revision)
	for _, commit := range append([]string{earlier.commit, current}, r.cache.formerCommits(revision)...) {
		if commit == "" {
			continue
		}
		if picked, ok := r.cachedChoice(commit); ok && (earlier.name == "" || earlier.name == picked.files[0]) {
			return commit
		}
	}
	return current
}

func (r *repo) earlier() record {
	if r.addOn {
		return record{}
	}
	return r.cache.record(r.src)
}

// cachedChoice is [repo.pick] without a request, and reports whether all of the choice is cached.
func (r *repo) cachedChoice(commit string) (choice, bool) {
	w, files := r.chooser(commit), r.cache.listing(commit)
	if files == nil {
		files = w.present
	}
	picked, err := w.choose(files)
	return picked, err == nil && w.present.lacks(picked.files) == ""
}
