//go:build full

package exacttest

// defaultSchedules is for each model.
const defaultSchedules = 200
