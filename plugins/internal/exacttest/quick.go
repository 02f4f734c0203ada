//go:build !full

package exacttest

// defaultSchedules is one of each kind.
const defaultSchedules = kinds
