package config

import "maps"

// With returns the config with the models that were found in folders or pulled, by their names. Of each it takes
// Source, Context, ChatTemplate, Draft.Source, Defaults, Options and Unchecked.
func (c *Config) With(found map[string]Model) *Config {
	next := *c
	next.Models = map[string]Model{}
	for name, m := range found {
		m.Found = true
		next.Models[name] = m
	}
	maps.Copy(next.Models, c.Models)
	return &next
}
