package model

import (
	"cmp"
	"strconv"
)

// expertSizes are a family's sizes for its mixtures of experts, each with its key in config.json.
type expertSizes struct {
	count, active, width          int
	countKey, activeKey, widthKey string
}

func (c *config) checkExperts(e expertSizes) error {
	return cmp.Or(
		c.source.checkSize(e.countKey, e.count, maxExperts/c.Layers),
		c.source.checkSize(e.activeKey, e.active, e.count),
		c.source.checkSize(e.widthKey, e.width, maxWidth),
	)
}

// moe describes a layer's mixture of experts. It takes the module names of the router and of the list of experts, and
// sizes that have been checked.
func (c *config) moe(layer int, router, experts string, sizes expertSizes) *MoE {
	e := &MoE{
		Router: Linear{Name: c.name(layer, router), In: c.Hidden, Out: sizes.count, Plain: true},
		Active: sizes.active, Normalize: true, Scale: 1,
	}
	for i := range sizes.count {
		e.Experts = append(e.Experts, *c.mlp(c.name(layer, experts+"."+strconv.Itoa(i)), sizes.width))
	}
	return e
}

// fuse records that one tensor holds all the experts' gate and up projections, and another all their down projections.
func (e *MoE) fuse(gateUp, down string) {
	for i := range e.Experts {
		mlp := &e.Experts[i]
		fuse(gateUp, &mlp.Gate, &mlp.Up)
		fuse(down, &mlp.Down)
		for _, l := range []*Linear{&mlp.Gate, &mlp.Up, &mlp.Down} {
			l.Fused.Experts, l.Fused.Expert = len(e.Experts), i
		}
	}
}
