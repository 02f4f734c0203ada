package config

import (
	"errors"

	"github.com/tacho/tacho/sdk"
)

// Options are the inputs of [Load]. The three functions are required.
type Options struct {
	// File is the config file, if there is one.
	File string
	// Listen is --listen, if it was given.
	Listen string
	// Source, Engine and Name are those of `tacho serve SOURCE`: one preloaded model, and no file.
	Source, Engine, Name string
	// Set holds each --set KEY=VALUE. KEY is a top-level key or, with Source, a key of the model.
	Set []string
	// Environ is os.Environ().
	Environ []string
	// EngineOptions returns an engine's options. It is called once for each engine that a model uses,
	// with its engine block or nil, and never for an engine whose block has a mistake.
	EngineOptions func(name string, declared *Engine) (sdk.Schema, error)
	// CheckTemplate says whether a chat template can be read and compiled.
	CheckTemplate func(path string) error
	// CheckSource says whether a source is well formed. A missing file is not a mistake in the config.
	CheckSource func(source, dir string) error
}

// Load returns the merged configuration, or an error with one line for each problem.
func Load(Options) (*Config, error) { return nil, errors.ErrUnsupported }
