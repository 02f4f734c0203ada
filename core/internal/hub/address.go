package hub

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk/ggufname"
)

var (
	hubHosts = []string{"huggingface.co", "www.huggingface.co", "hf.co", "www.hf.co"}
	// otherSections are the hub's pages that look like a model's.
	otherSections = []string{"datasets", "spaces", "collections", "papers", "blog", "docs"}
	webScheme     = regexp.MustCompile(`^(?i)https?://`)
)

// isAddress reports a URL, or one of the hub's without its scheme.
func isAddress(text string) bool {
	host, _, more := strings.Cut(text, "/")
	return webScheme.MatchString(text) || more && slices.Contains(hubHosts, strings.ToLower(host))
}

// parseAddress reads what a browser shows for a repository or one of its files, and Ollama's hf.co/org/repo:TAG.
// Whichever host it names, requests go to the endpoint.
func parseAddress(text string) (Source, error) {
	if !webScheme.MatchString(text) {
		text = "https://" + text
	}
	address, err := url.Parse(text)
	if err != nil {
		return Source{}, err
	}
	rest := address.EscapedPath()
	if mirror, err := url.Parse(os.Getenv("HF_ENDPOINT")); err == nil && mirror.Host != "" && strings.EqualFold(mirror.Host, address.Host) {
		rest = strings.TrimPrefix(rest, strings.TrimRight(mirror.EscapedPath(), "/")+"/")
	} else if !slices.Contains(hubHosts, strings.ToLower(address.Host)) {
		return Source{}, fmt.Errorf("%q is not Hugging Face: download the file and name its path, or set HF_ENDPOINT if that is a mirror", address.Host)
	}
	segments := strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // It has been parsed.
	}
	if len(segments) < 2 || slices.Contains(otherSections, segments[0]) {
		return Source{}, fmt.Errorf("%q is not a model's page, whose address is like huggingface.co/org/repo", address.Host+address.Path)
	}
	if strings.ContainsAny(segments[1], ":@") {
		return parseReference(strings.Join(segments, "/"))
	}
	src, err := parseReference(segments[0] + "/" + strings.TrimSuffix(segments[1], ".git"))
	if err != nil {
		return Source{}, err
	}
	if src.Revision, src.File = readPage(segments[2:]); src.Revision == "main" {
		src.Revision = ""
	}
	// The page of a repository shows a file in a side panel.
	if shown := address.Query().Get("show_file_info"); ggufname.Is(shown) {
		src.File = shown
	}
	return src, src.check()
}

// readPage takes the segments after a repository's name. A file that is no GGUF stands for its folder.
func readPage(segments []string) (revision, file string) {
	if len(segments) < 2 || !slices.Contains([]string{"tree", "blob", "resolve", "raw", "commit", "commits"}, segments[0]) {
		if file = strings.Join(segments, "/"); ggufname.Is(file) {
			return "", file
		}
		return "", "" // another tab, such as the discussions
	}
	end := 2
	if segments[1] == "refs" { // refs/pr/1
		end = min(4, len(segments))
	}
	revision, file = strings.Join(segments[1:end], "/"), strings.Join(segments[end:], "/")
	switch {
	case file == "" || ggufname.Is(file):
	case segments[0] == "tree":
		file += "/"
	default:
		file, _ = path.Split(file)
	}
	return revision, file
}

// readings lists the ways to take a source from an address, which does not show where a branch with slashes ends.
func (s Source) readings() []Source {
	readings := []Source{s}
	for s.Revision != "" && strings.Contains(s.File, "/") {
		next, file, _ := strings.Cut(s.File, "/")
		s.Revision, s.File = s.Revision+"/"+next, file
		readings = append(readings, s)
	}
	return readings
}

func (s Source) revision() string { return cmp.Or(s.Revision, "main") }
