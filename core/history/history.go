// Package history keeps the records of requests, and stored Responses. It is not public API.
package history

import (
	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/report"
)

// Store is the database under data_dir.
type Store struct{}

// Open returns the store.
func Open(*config.Config, *report.Metrics, hclog.Logger) (*Store, error) { return &Store{}, nil }

// Configure applies the limits of a reloaded config.
func (*Store) Configure(*config.Config) {}

// Keep takes a request's record.
func (*Store) Keep(report.Record) {}

// Close writes what is pending.
func (*Store) Close() {}
