package discover

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// cachedRepo recognises a repository's folder in the Hugging Face cache.
func cachedRepo(f *folder) (repo string, ok bool) {
	repo, ok = strings.CutPrefix(filepath.Base(f.path), "models--")
	return strings.Replace(repo, "--", "/", 1), ok && f.folders["snapshots"] != nil
}

// hubModels names each model as a source is written: org/repo[@branch][:TYPE]. The models' sources are paths, because
// the hub's client would write to the cache and might make requests.
func hubModels(f *folder, repo string) (all []candidate) {
	snapshots, commits := f.below("snapshots"), map[string]string{}
	f.below("refs").each("", func(ref string, in *folder) {
		commit, _ := in.read(path.Base(ref))
		commits[ref] = strings.TrimSpace(string(commit))
	})
	seen := map[string]bool{}
	add := func(snapshot *folder, name string) {
		for _, c := range snapshotModels(snapshot, repo, name, "") {
			// The age comes from the blob and the id from the name, so that neither changes with a new commit.
			c.anchor, _ = filepath.EvalSymlinks(c.anchor)
			if c.id = filepath.Join(f.path, strings.TrimPrefix(c.names[len(c.names)-1], repo)); !seen[c.id] {
				seen[c.id], all = true, append(all, c)
			}
		}
	}
	for ref, commit := range commits {
		if snapshot := snapshots.folders[commit]; snapshot != nil {
			add(snapshot, strings.TrimSuffix(repo+"@"+ref, "@main"))
		}
	}
	// Downloading one file moves main to a new commit, and leaves the other files in earlier snapshots.
	if _, hasMain := commits["main"]; hasMain || len(commits) == 0 {
		for _, commit := range slices.SortedFunc(maps.Keys(snapshots.folders), func(a, b string) int {
			return cmp.Or(cmp.Compare(newest(snapshots.folders[b]), newest(snapshots.folders[a])), cmp.Compare(a, b))
		}) {
			if !slices.Contains(slices.Collect(maps.Values(commits)), commit) {
				add(snapshots.folders[commit], repo)
			}
		}
	}
	return all
}

func snapshotModels(f *folder, repo, name, prefix string) (all []candidate) {
	for _, g := range ggufsIn(f, path.Base(repo)) {
		if g.names = []string{name + ":" + prefix + g.file.Name}; g.file.Type != "" {
			g.names = slices.Insert(g.names, 0, name+":"+g.file.Type)
		}
		all = append(all, g.candidate)
	}
	if c, ok := checkpointIn(f); ok && prefix == "" {
		c.names = []string{name}
		all = append(all, c)
	}
	for sub, child := range f.folders {
		if !isPartOfParent(f, sub) {
			all = append(all, snapshotModels(child, repo, name, prefix+sub+"/")...)
		}
	}
	return all
}

func newest(f *folder) (modified int64) {
	f.each("", func(name string, in *folder) { modified = max(modified, in.files[path.Base(name)].modified) })
	return modified
}
