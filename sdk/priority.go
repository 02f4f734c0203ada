package sdk

import "cmp"

// Priority says whose work goes first on a busy model. Higher values go before lower ones.
type Priority int

// The priorities.
const (
	PriorityLow Priority = iota - 1
	PriorityNormal
	PriorityHigh
)

// String gives "low", "normal" or "high".
func (p Priority) String() string {
	return [...]string{"low", "normal", "high"}[1+cmp.Compare(p, PriorityNormal)]
}
