package setup

import (
	"maps"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/discover"
	"github.com/tacho/tacho/core/internal/pulled"
)

// WithFound returns the config with the models that need no block. It logs the folders that cannot be read.
func WithFound(c *config.Config, log hclog.Logger) *config.Config {
	return c.With(WithPulled(discover.New(c.ModelsDir, log).Find(), c))
}

// WithPulled adds the models that clients have pulled to those found in folders. A pulled model replaces a found one of
// the same name.
func WithPulled(found map[string]config.Model, c *config.Config) map[string]config.Model {
	if c.OneModel {
		return found
	}
	pulls := pulled.In(c.DataDir).Models()
	if len(pulls) == 0 {
		return found // Avoid copying thousands of models at every scan.
	}
	all := map[string]config.Model{}
	for name, m := range found {
		if _, replaced := config.Lookup(pulls, name); !replaced {
			all[name] = m
		}
	}
	maps.Copy(all, pulls)
	return all
}

// Missing lists the models that the config names, and that were not found.
func Missing(c *config.Config) []string {
	names := c.Missing()
	for name, m := range c.Models {
		if m.LacksSource() && !m.Found {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
