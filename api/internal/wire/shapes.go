package wire

import (
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Measurements are the keys that Tacho adds to a reply in every dialect.
type Measurements struct {
	// Timings is left out if the engine could not count, and Explain unless the request asked for it.
	Timings *report.Timings `json:"timings,omitempty"`
	Explain *report.Explain `json:"explain,omitempty"`
}

// NewMeasurements describes a request's figures.
func NewMeasurements(f report.Figures) Measurements { return Measurements{f.Report(), f.Shown} }

// List is OpenAI's wrapper around a list. A route that has more to say embeds it.
type List[T any] struct {
	Object string `json:"object"`
	Data   []T    `json:"data"`
}

// NewList wraps the items. An empty list is written as [], not as null.
func NewList[T any](items []T) List[T] {
	if items == nil {
		items = []T{}
	}
	return List[T]{"list", items}
}

// Status is a reply that has only a word to say, such as "ok".
type Status struct {
	Status string `json:"status"`
}

// NilIfZero is for a field that is null or left out when its value is unknown, where the zero value means unknown.
func NilIfZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// NilIfUnset is [NilIfZero] for a value that may really be zero.
func NilIfUnset[T any](o sdk.Opt[T]) *T {
	if value, ok := o.Get(); ok {
		return &value
	}
	return nil
}
