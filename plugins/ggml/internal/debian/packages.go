package debian

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// headers is the package from which libllama is found. A library's package is renamed with each soname (libllama0,
// libllama1), but this one keeps its name.
const headers = "libllama-dev"

// backendPrefix is a backend's package prefix without ggml's soname. The real name is like libggml0-backend-vulkan.
const backendPrefix = "libggml-backend-"

var ggmlPackage = regexp.MustCompile(`^libggml[\d.]+$`)

// withLibraries returns the suite's llama.cpp and the extra packages, with all the libraries that they need.
func withLibraries(ctx context.Context, work string, extra []string) ([]string, error) {
	resolve := func(roots ...string) ([]string, error) {
		graph, err := apt(ctx, work, "apt-cache", append([]string{"depends", "--recurse", "--important"}, roots...)...)
		return libraries(graph, roots), err
	}
	runtime, err := resolve(headers)
	if err != nil || len(extra) == 0 {
		return runtime, err
	}
	ggml := slices.IndexFunc(runtime, ggmlPackage.MatchString)
	if ggml < 0 {
		return nil, fmt.Errorf("%s of the suite %s depends on no libggml", headers, suite)
	}
	roots := []string{headers}
	for _, name := range extra {
		roots = append(roots, strings.Replace(name, backendPrefix, runtime[ggml]+"-backend-", 1))
	}
	return resolve(roots...)
}

// libraries follows the output of apt-cache depends from the roots, through libraries only and the first of any
// alternatives. It leaves out packages of headers.
func libraries(graph string, roots []string) []string {
	needs := map[string][]string{}
	var current string
	var alternative bool
	for line := range strings.Lines(graph) {
		switch f := strings.Fields(line); {
		case len(f) == 1 && !strings.HasPrefix(line, " "):
			current = f[0]
		case len(f) == 2:
			if !alternative && (strings.HasPrefix(f[1], "lib") || strings.HasPrefix(f[1], "zlib")) {
				needs[current] = append(needs[current], f[1])
			}
			alternative = strings.HasPrefix(f[0], "|")
		}
	}
	found := slices.Clone(roots)
	for i := 0; i < len(found); i++ {
		for _, name := range needs[found[i]] {
			if !slices.Contains(found, name) {
				found = append(found, name)
			}
		}
	}
	return slices.DeleteFunc(found, func(name string) bool { return strings.HasSuffix(name, "-dev") })
}
