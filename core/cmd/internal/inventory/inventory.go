// Package inventory is "tacho list" and "tacho rm": the models on this machine, and which of their files are Tacho's.
// It needs no server, and makes no request.
package inventory

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/internal/pulled"
)

// Inventory is what was on the machine at one moment.
type Inventory struct {
	config      *config.Config
	hub         *hub.Client
	store       pulled.Store
	downloads   []hub.Download
	records     []pulled.Record
	conversions []conversion
	// bySource has the download of each model's and pulled name's source. It is settled before any removal changes what a source gives.
	bySource map[string]hub.Download
	// workDir is where a source on the command line starts.
	workDir string
}

// Take looks around, for a config that has its found models. With an error, it still returns what it has seen.
func Take(ctx context.Context, c *config.Config) (*Inventory, error) {
	v := &Inventory{config: c, hub: hub.New(hclog.NewNullLogger(), io.Discard), store: pulled.In(c.DataDir)}
	var failures [3]error
	v.downloads = v.hub.Downloads()
	v.records, failures[0] = v.store.Records()
	v.conversions, failures[1] = listConversions(ctx, c)
	v.workDir, failures[2] = os.Getwd()
	v.bySource = map[string]hub.Download{}
	for _, m := range c.Models {
		v.match(m.Source)
		v.match(m.Draft.Source)
	}
	for _, r := range v.records {
		v.match(r.Source)
	}
	return v, errors.Join(failures[:]...)
}

func (v *Inventory) match(written string) {
	if source, err := hub.ParseSource(written, v.config.Dir); err == nil {
		if found := v.hub.Matching(v.downloads, source); len(found) == 1 {
			v.bySource[written] = found[0]
		}
	}
}

// record returns that of a pulled name.
func (v *Inventory) record(name string) (pulled.Record, bool) {
	byName := map[string]pulled.Record{}
	for _, r := range v.records {
		byName[r.Name] = r
	}
	return config.Lookup(byName, name)
}

// downloadOf returns the download that a model's source gives, if it gives exactly one.
func (v *Inventory) downloadOf(written string) (hub.Download, bool) {
	d, ok := v.bySource[written]
	return d, ok
}
