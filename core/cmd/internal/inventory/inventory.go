// Package inventory is "tacho list" and "tacho rm". It finds the models on this machine, and which of their files Tacho
// downloaded or converted. It needs no server and makes no network request. Start at [Scan].
//
// A removal needs proof, so rm deletes only files that Tacho marked as its own. A conversion is listed and removed by
// the engine's own program.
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
	// bySource maps the source of each model and pulled name to its download. It is computed once, because a removal
	// can change what a source resolves to.
	bySource map[string]hub.Download
	// workDir is the base of relative sources on the command line.
	workDir string
}

// Scan takes the inventory for a config that includes its found models. After an error it still returns what it could
// read.
func Scan(ctx context.Context, c *config.Config) (*Inventory, error) {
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

// record returns the record of a pulled name.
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
