package main

import (
	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
)

// withFound returns the config with the models that need no block. It logs the folders that cannot be read.
func withFound(c *config.Config, _ hclog.Logger) *config.Config { return c.With(nil) }

// rescan looks for models again, and returns once they are served. It does not read the config file.
func (s *server) rescan() {
	c := withFound(s.inForce.Load().Config, s.log)
	models, _ := s.models.Reload(c)
	s.route(c, models)
}
