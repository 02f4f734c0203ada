package host

import (
	"slices"

	"github.com/tacho/tacho/core/config"
)

// Idle holds engines that have inspected a model and can inspect another, which is faster than starting new ones. It is
// not safe for concurrent use.
type Idle map[string]*Process

// Close ends the engines.
func (idle Idle) Close() {
	for _, process := range idle {
		process.Kill()
	}
}

// Release ends the engine of a Choice that was made only to inspect a model, or keeps it in [Launcher.Idle].
func (l Launcher) Release(c Choice) {
	if l.Idle != nil && l.reusable(c.Engine) {
		l.Idle[c.Engine] = c.Process
	} else {
		c.Process.Kill()
	}
}

// reusable is true only of Tacho's own engines, because the protocol promises other engines one model for each process.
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
