package inventory

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
)

// KeepSources protects from automatic removal each conversion that a model uses as its source, since the original
// checkpoint may be gone. Call it before any load, because an engine sees only the model that it is loading.
func KeepSources(ctx context.Context, c *config.Config) (failures error) {
	plugins := filepath.Join(c.DataDir, "plugins")
	names, _ := fs.Glob(os.DirFS(plugins), "*/models/*.gguf")
	if len(names) == 0 {
		return nil
	}
	sources := sourceFiles(c)
	for _, name := range names {
		info, err := os.Stat(filepath.Join(plugins, name))
		if err != nil || !slices.ContainsFunc(sources, func(source fs.FileInfo) bool { return os.SameFile(info, source) }) {
			continue
		}
		engine, _, _ := strings.Cut(name, "/")
		e, err := converterNamed(ctx, c, engine)
		if err == nil && e.dir != "" {
			_, err = e.run(ctx, "keep-conversion", e.dir, path.Base(name))
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func sourceFiles(c *config.Config) (files []fs.FileInfo) {
	for _, m := range c.Models {
		for _, written := range []string{m.Source, m.Draft.Source} {
			source, _ := hub.ParseSource(written, c.Dir)
			if info, err := os.Stat(source.Path); err == nil {
				files = append(files, info)
			}
		}
	}
	return files
}
