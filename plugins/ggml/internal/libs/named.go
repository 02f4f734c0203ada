package libs

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// Install installs the named build, such as "cuda12", where [Find] looks for it, and returns its folder. It ignores
// this machine's GPUs and drivers, since the build may be meant for another machine.
func Install(ctx context.Context, privateDir, setting, name string, progress func(stage string)) (string, error) {
	if isFolder(setting) {
		return "", fmt.Errorf("the runtime is set to the folder %s, so no other would be used", setting)
	}
	privateDir, err := filepath.Abs(privateDir)
	if err != nil {
		return "", err
	}
	var (
		named []build
		names []string
	)
	for _, b := range builds[thisPlatform] {
		switch {
		case setting != "" && setting != b.origin():
		case b.processor == name:
			named = append(named, b)
		case !slices.Contains(names, b.processor):
			names = append(names, b.processor)
		}
	}
	if len(named) == 0 {
		return "", fmt.Errorf("the %s has no build %q for %s. It has: %s", strings.TrimSpace(setting+" runtime"), name, thisPlatform, strings.Join(names, ", "))
	}
	if i := slices.IndexFunc(named, func(b build) bool { return install.Done(b.dir(privateDir)) }); i >= 0 {
		named = named[i : i+1]
	}
	failed := failures{}
	for _, b := range named {
		dir := b.dir(privateDir)
		if !install.Done(dir) {
			if failed[b.origin()] = b.fetch(ctx, dir, progress); failed[b.origin()] != nil {
				continue
			}
		}
		return dir, b.runtimeIn(dir).checkFiles()
	}
	return "", unavailable(named[0].backend, setting, failed)
}
