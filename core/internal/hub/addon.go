package hub

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

// ResolveAddOn is [Client.Resolve] for what attaches to a model, such as a projector or an adapter.
// It downloads a repository's mmproj file if it has one, and otherwise a whole checkpoint.
func (c *Client) ResolveAddOn(ctx context.Context, src Source) (*Snapshot, error) {
	client := *c
	client.choose = chooseAddOn
	return client.Resolve(ctx, src)
}

func chooseAddOn(files listing, weightType string) (choice, error) {
	if name := projector(files, weightType); name != "" {
		return choice{files: []string{name}, gguf: true, exact: weightType != ""}, nil
	}
	if projector(files, "") != "" {
		return choice{}, notFound("there is no mmproj file of type " + weightType)
	}
	picked, err := choose(files, weightType)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !picked.gguf && path.Ext(name) == ".safetensors" && !strings.Contains(name, "/") {
			picked.files = append(picked.files, name)
		}
	}
	return picked, err
}

// projector names the top-level mmproj file of a type, or "". With no type it prefers F16, then any.
func projector(files listing, weightType string) (found string) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch {
		case !isProjector(name) || strings.Contains(name, "/"):
		case weightType == "" && (found == "" || typeOf(name) == "F16"), weightType != "" && typeOf(name) == plainFloat(weightType):
			found = name
		}
	}
	return found
}

func isProjector(name string) bool {
	return isGGUF(name) && strings.Contains(strings.ToLower(name), "mmproj")
}
