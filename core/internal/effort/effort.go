// Package effort names the chat template variables that control how much a model reasons. Package chat sets them from
// a request's reasoning effort, and package config must recognize them to decide which of two defaults wins.
package effort

import "slices"

var (
	// Switches are the variables that turn thinking on or off.
	Switches = []string{"enable_thinking", "thinking"}
	// LevelVariables are the variables that take a level, such as "low" or "high".
	LevelVariables = []string{"reasoning_effort", "thinking_effort", "reasoning_strength"}
)

// IsVariable reports whether name is one of [Switches] or [LevelVariables].
func IsVariable(name string) bool {
	return slices.Contains(Switches, name) || slices.Contains(LevelVariables, name)
}
