package hub

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tacho/tacho/core/internal/userfile"
	"github.com/tacho/tacho/sdk/ggufname"
)

// Source names a model: a Path on this machine, or a Repo on the hub.
type Source struct {
	// Path is absolute. It need not exist.
	Path string
	// Repo is "org/repo". Revision is a branch, a tag or a commit; empty means main.
	Repo, Revision string
	// Type is a weight type in upper case, such as "Q4_K_M", or other words of a GGUF file's name. It may be empty.
	Type string
	// File is, in place of a Type, a GGUF file in the Repo, or a folder there with a final slash.
	File string
}

var (
	repoPattern = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	tagPattern  = regexp.MustCompile(`^[\w.-]+$`)
	localSuffix = regexp.MustCompile(`^(.+):(?:([\w-]+)|([^:]+\.(?i:gguf)))$`)
	// repoPath is org/repo/ or org/repo/FILE.gguf.
	repoPath = regexp.MustCompile(`^(\w[\w.-]*)/(\w[\w.-]*)/(.+\.(?i:gguf))?$`)
	// The tag may come before the revision or after it.
	qualifiers = regexp.MustCompile(`^(?:@([^:@]+))?(?::([^:@]+|.+\.(?i:gguf)))?$|^:([^:@]+)@([^:@]+)$`)
)

// ParseSource reads FILE, FOLDER[:TYPE], org/repo[@revision][:TYPE or :FILE], or an address on the hub.
// Relative paths start at baseDir.
// A path that exists wins over a repository's name, unless that has hf:// before it. One that does not is an error only when it is resolved.
func ParseSource(text, baseDir string) (Source, error) {
	if text == "" {
		return Source{}, errors.New("the source is empty")
	}
	if strings.HasPrefix(text, "hf://") {
		return parseAddress(strings.TrimRight(strings.TrimSpace(text), ".,;"))
	}
	path, err := userfile.Absolute(text, baseDir, os.Getenv("HOME"))
	if err != nil {
		return Source{}, fmt.Errorf("the source %w", err)
	}
	if trimmed := strings.TrimSpace(text); trimmed != text && !exists(path) {
		return ParseSource(trimmed, baseDir)
	}
	local, base := Source{Path: path}, path
	if m := localSuffix.FindStringSubmatch(path); m != nil && !exists(path) {
		if base = filepath.Clean(m[1]); m[2] != "" || exists(base) {
			local = Source{Path: filepath.Join(base, m[3]), Type: strings.ToUpper(m[2])}
		}
	}
	// No name on the hub ends in punctuation, so that was pasted by accident.
	remote := strings.TrimRight(text, ".,;")
	repo, _ := cutRepo(remote)
	switch m := repoPath.FindStringSubmatch(remote); {
	case exists(base):
		return local, nil
	case isAddress(remote):
		return parseAddress(remote)
	case m != nil && !exists(filepath.Join(baseDir, m[1])):
		return parseReference(strings.TrimSuffix(m[1]+"/"+m[2]+":"+m[3], ":"))
	case ggufname.Is(repo) || !repoPattern.MatchString(repo):
		return local, nil
	}
	return parseReference(remote)
}

func cutRepo(text string) (repo, rest string) {
	if i := strings.IndexAny(text, ":@"); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

func parseReference(text string) (Source, error) {
	malformed := fmt.Errorf("%q is not of the form org/repo[@branch][:TYPE] or org/repo[@branch]:FILE.gguf", text)
	repo, rest := cutRepo(text)
	m := qualifiers.FindStringSubmatch(rest)
	if m == nil || !repoPattern.MatchString(repo) {
		return Source{}, malformed
	}
	src := Source{Repo: repo, Revision: m[1] + m[4]}
	switch tag := m[2] + m[3]; {
	case tag == "" || strings.EqualFold(tag, "latest"): // Ollama's word for no tag
	case piece.MatchString(tag):
		return Source{}, mustBeJoined(strings.TrimSuffix(tag, filepath.Ext(tag)))
	case ggufname.Is(tag) || strings.HasSuffix(tag, "/"):
		src.File = tag
	case tagPattern.MatchString(tag):
		src.Type = strings.ToUpper(tag)
	default:
		return Source{}, malformed
	}
	return src, src.check()
}

// check validates the revision and the file, because they become paths in the cache.
func (s Source) check() error {
	switch {
	case s.Revision != "" && !isLocal(s.Revision):
		return fmt.Errorf("%q is not the name of a branch", s.Revision)
	case s.File != "" && !isLocal(strings.TrimSuffix(s.File, "/")):
		return fmt.Errorf("%q is not the name of a file in a repository", s.File)
	}
	return nil
}

// String writes the source as [ParseSource] reads it.
func (s Source) String() string {
	text := s.Path + s.Repo
	if s.Revision != "" {
		text += "@" + s.Revision
	}
	if tag := s.Type + s.File; tag != "" {
		text += ":" + tag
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
