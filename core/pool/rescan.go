package pool

import (
	"reflect"

	"github.com/tacho/tacho/core/config"
)

// Rescan applies a config that differs from the last one only in its found models. Unlike Reload, it does not touch the
// other models, their backoffs or their pending checks. A changed model is not checked first, because its old files are
// gone.
func (p *Pool) Rescan(c *config.Config) *Catalog {
	limits, entries := newLimits(c), c.Entries()
	var next *Catalog
	p.change(func() {
		next = p.install(c, entries, func(m *Model) {
			if m.runner() != nil && reflect.DeepEqual(m.config, m.Config) {
				return
			}
			was, settings := newLoadSettings(c, m.config), newLoadSettings(c, m.Config)
			if m.config = m.Config; m.runner() == nil || !reflect.DeepEqual(was, settings) {
				m.restart(p.newRunner(m, settings))
			}
		})
		p.limits = limits
	})
	return next
}

// fromFolder reports whether the model was found in a folder, or is a block that expects its source to be found there.
func (s loadSettings) fromFolder() bool { return s.Found || s.LacksSource() }

// restart switches to next, and keeps no fallback.
func (v *versions) restart(next *runner) {
	v.configured, v.earlier, v.checking = next, nil, nil
	v.switchTo(next)
}
