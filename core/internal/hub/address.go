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
	// otherTabs are a repository's pages that show no files.
	otherTabs = []string{"discussions", "settings", "colab", "kaggle"}
	fileTabs  = []string{"tree", "blob", "resolve", "raw", "commit", "commits"}
	// checkpointFile matches the files whose address means their folder: a checkpoint's documents, settings and
	// weights.
	checkpointFile = regexp.MustCompile(`\.(md|json|jinja|txt)$|^tokenizer\.model$|^(adapter_)?model([.-].+)?\.safetensors$`)
	webScheme      = regexp.MustCompile(`^(?i)https?://`)
)

// isAddress reports a URL, or one of the hub's without its scheme.
func isAddress(text string) bool {
	host, _, more := strings.Cut(text, "/")
	return webScheme.MatchString(text) || host == "hf:" && more || more && slices.Contains(hubHosts, strings.ToLower(host))
}

// parseAddress reads what a browser shows for a repository or one of its files, and Ollama's hf.co/org/repo:TAG.
// Whichever host it names, requests go to the endpoint.
func parseAddress(text string) (Source, error) {
	if rest, ok := strings.CutPrefix(text, "hf:/"); ok {
		text = "hf.co/" + rest
	}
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
		segments[i], _ = url.PathUnescape(segment) // The URL has been parsed, so this cannot fail.
	}
	if len(segments) < 2 || slices.Contains(otherSections, segments[0]) {
		return Source{}, fmt.Errorf("%q is not a model's page, whose address is like huggingface.co/org/repo", address.Host+address.Path)
	}
	if strings.ContainsAny(segments[1], ":@") {
		reference := strings.Join(segments, "/")
		if len(segments) > 2 && ggufname.Is(reference) && !strings.Contains(reference, ":") { // hf://org/repo@branch/FILE.gguf
			reference = segments[0] + "/" + segments[1] + ":" + strings.Join(segments[2:], "/")
		}
		return parseReference(reference)
	}
	src, err := parseReference(segments[0] + "/" + strings.TrimSuffix(segments[1], ".git"))
	if err != nil {
		return Source{}, err
	}
	if src.Revision, src.File = readPage(segments[2:]); src.Revision == "main" {
		src.Revision = ""
	}
	// The page of a repository shows a file in a side panel.
	src.File = cmp.Or(address.Query().Get("show_file_info"), src.File)
	switch dir, name := path.Split(src.File); {
	case name == "" || ggufname.Is(name):
	case piece.MatchString(name):
		return Source{}, mustBeJoined(strings.TrimSuffix(name, path.Ext(name)))
	case checkpointFile.MatchString(name):
		src.File = dir
	default:
		return Source{}, fmt.Errorf("%q is neither a GGUF file nor part of a checkpoint: name a GGUF file, or write %s to let Tacho choose",
			name, Source{Repo: src.Repo, Revision: src.Revision})
	}
	return src, src.check()
}

// readPage parses the path segments that follow a repository's name. A folder is returned with a final slash.
func readPage(segments []string) (revision, file string) {
	switch {
	case len(segments) == 0 || slices.Contains(otherTabs, segments[0]):
		return "", ""
	case !slices.Contains(fileTabs, segments[0]):
		return "", strings.Join(segments, "/")
	}
	end := min(2, len(segments))
	if segments[end-1] == "refs" { // refs/pr/1
		end = min(4, len(segments))
	}
	revision, file = strings.Join(segments[1:end], "/"), strings.Join(segments[end:], "/")
	if segments[0] == "tree" && file != "" && !ggufname.Is(file) {
		file += "/"
	}
	return revision, file
}

// interpretations lists the ways to split a source into revision and file. An address does not show where a branch name
// with slashes ends.
func (s Source) interpretations() []Source {
	interpretations := []Source{s}
	for s.Revision != "" && strings.Contains(s.File, "/") {
		next, file, _ := strings.Cut(s.File, "/")
		s.Revision, s.File = s.Revision+"/"+next, file
		interpretations = append(interpretations, s)
	}
	return interpretations
}

func (s Source) revision() string { return cmp.Or(s.Revision, "main") }
