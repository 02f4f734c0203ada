package main

import (
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/discover"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
)

// asServed completes a command line as serve does: variables may name the models, and a source may be a folder of several.
func asServed(o config.Options) config.Options {
	if o = o.FromVariables(host.Environ); o.Source == "" {
		o.Excuse = engineIsBroken
	} else if source, _ := hub.ParseSource(o.Source, "."); source.Type == "" && discover.Several(source.Path, o.Name != "") {
		o.ModelsDir, o.Source = o.Source, ""
	}
	return o
}
