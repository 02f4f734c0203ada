package hub

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tacho/tacho/core/internal/userfile"
)

// Source names a model: a Path on this machine, or a Repo on the hub.
type Source struct {
	// Path is absolute. It need not exist.
	Path string
	// Repo is "org/repo". Revision is a branch, a tag or a commit; empty means main.
	Repo, Revision string
	// Type is a weight type in upper case, such as "Q4_K_M". It may be empty.
	Type string
}

var (
	repoPattern = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	typeSuffix  = regexp.MustCompile(`^(.+):([\w-]+)$`)
	// The type may come before the revision or after it.
	qualifiers = regexp.MustCompile(`^(?:@([^:@]+))?(?::([\w-]+))?$|^:([\w-]+)@([^:@]+)$`)
)

// ParseSource reads FILE, FOLDER[:TYPE] or org/repo[@revision][:TYPE]. Relative paths start at baseDir.
// A path that exists wins over a repository's name. One that does not is an error only when it is resolved.
func ParseSource(text, baseDir string) (Source, error) {
	if text == "" {
		return Source{}, errors.New("the source is empty")
	}
	path, err := userfile.Absolute(text, baseDir, os.Getenv("HOME"))
	if err != nil {
		return Source{}, fmt.Errorf("the source %w", err)
	}
	local := Source{Path: path}
	if m := typeSuffix.FindStringSubmatch(path); m != nil && !exists(path) {
		local = Source{Path: filepath.Clean(m[1]), Type: strings.ToUpper(m[2])}
	}

	repo := text
	if i := strings.IndexAny(text, ":@"); i >= 0 {
		repo = text[:i]
	}
	if exists(local.Path) || isGGUF(local.Path) || !repoPattern.MatchString(repo) {
		return local, nil
	}
	m := qualifiers.FindStringSubmatch(text[len(repo):])
	if m == nil {
		return Source{}, fmt.Errorf("%q is not of the form org/repo[@branch][:TYPE]", text)
	}
	revision := m[1] + m[4]
	if revision != "" && !isLocal(revision) {
		return Source{}, fmt.Errorf("%q is not the name of a branch", revision)
	}
	return Source{Repo: repo, Revision: revision, Type: strings.ToUpper(m[2] + m[3])}, nil
}

// String writes the source as [ParseSource] reads it.
func (s Source) String() string {
	text := s.Path + s.Repo
	if s.Revision != "" {
		text += "@" + s.Revision
	}
	if s.Type != "" {
		text += ":" + s.Type
	}
	return text
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isLocal reports whether a name, joined to a folder, names something inside it.
func isLocal(name string) bool {
	return name != "." && filepath.IsLocal(name) && filepath.Clean(name) == name
}
