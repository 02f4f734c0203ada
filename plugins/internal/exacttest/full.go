//go:build full

package exacttest

// defaultSchedules makes 1,000 over the five models of each engine.
const defaultSchedules = 200
