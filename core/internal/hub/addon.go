package hub

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

// ResolveAddOn is [Client.Resolve] for what attaches to a model, such as a projector or an adapter. Unless the source
// names a file, it downloads a repository's mmproj file if it has one, and otherwise a whole checkpoint.
func (c *Client) ResolveAddOn(ctx context.Context, src Source) (*Snapshot, error) {
	client := *c
	client.addOn = true
	return client.Resolve(ctx, src)
}

func (ch chooser) chooseAddOn(files listing) (choice, error) {
	all := files.ggufs()
	if projectors := all.Projectors(ch.folder()); len(projectors) > 0 {
		if projectors = projectors.Tagged(ch.Type); len(projectors) == 0 {
			return choice{}, notFound("there is no mmproj file of type " + ch.Type)
		}
		return ch.take(files, projectors[0].Name)
	}
	adapters := all.Adapters()
	if len(adapters) == 0 {
		adapters = all.Models()
	}
	picked, err := ch.chooseAmong(files, adapters)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !picked.gguf && path.Ext(name) == ".safetensors" && !strings.Contains(name, "/") {
			picked.files = append(picked.files, name)
		}
	}
	return picked, err
}
