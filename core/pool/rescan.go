package pool

import (
	"reflect"

	"github.com/tacho/tacho/core/config"
)

// Rescan puts in force a config that differs from the last only in the models that were found. Unlike a reload, it leaves
// the others alone, with their failures and their checks. A changed model is not checked, as its earlier files are gone.
func (p *Pool) Rescan(c *config.Config) *Catalog {
	limits, entries := newLimits(c), c.Entries()
	var next *Catalog
	p.change(func() {
		next = p.install(c, entries, func(m *Model) {
			if m.runner() != nil && reflect.DeepEqual(m.config, m.Config) {
				return
			}
			was, recipe := newRecipe(c, m.config), newRecipe(c, m.Config)
			if m.config = m.Config; m.runner() == nil || !reflect.DeepEqual(was, recipe) {
				m.restart(p.newRunner(m, recipe))
			}
		})
		p.limits = limits
	})
	return next
}

// fromFolder is true of a found model, and of a block that waits for one.
func (r recipe) fromFolder() bool { return r.Found || r.LacksSource() }

// restart switches to next, with nothing to go back to.
func (v *versions) restart(next *runner) {
	v.configured, v.earlier, v.checking = next, nil, nil
	v.switchTo(next)
}
