package host

import (
	"slices"

	"github.com/tacho/tacho/core/config"
)

// Idle holds engines that have inspected a model and can inspect the next, which takes less than starting them.
// It is for one goroutine.
type Idle map[string]*Process

// Close ends the engines.
func (idle Idle) Close() {
	for _, process := range idle {
		process.Kill()
	}
}

// Done ends the engine of a choice that was only to inspect, or keeps it in [Launcher.Idle].
func (l Launcher) Done(c Choice) {
	if l.Idle != nil && l.reusable(c.Engine) {
		l.Idle[c.Engine] = c.Process
	} else {
		c.Process.Kill()
	}
}

// reusable is true only of Tacho's own engines, as the protocol promises a process one model.
func (l Launcher) reusable(engine string) bool {
	_, declared := l.Blocks[engine]
	return !declared && slices.Contains(config.OwnEngines, engine)
}

func (l Launcher) takeIdle(engine string) *Process {
	if !l.reusable(engine) {
		return nil
	}
	defer delete(l.Idle, engine)
	return l.Idle[engine]
}
