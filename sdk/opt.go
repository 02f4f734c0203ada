package sdk

import "fmt"

// Opt is a value that may be absent. The zero Opt is absent, so that unknown never reads as 0.
type Opt[T any] struct {
	value T
	set   bool
}

// Some returns an Opt that holds v.
func Some[T any](v T) Opt[T] { return Opt[T]{v, true} }

// Get returns the value and whether there is one.
func (o Opt[T]) Get() (T, bool) { return o.value, o.set }

// IsSet reports whether there is a value.
func (o Opt[T]) IsSet() bool { return o.set }

// Or returns the value, or fallback if there is none.
func (o Opt[T]) Or(fallback T) T { return o.Else(Some(fallback)).value }

// Else returns o, or other if o is absent.
func (o Opt[T]) Else(other Opt[T]) Opt[T] {
	if o.set {
		return o
	}
	return other
}

// String returns the value as fmt prints it, or "none".
func (o Opt[T]) String() string {
	if !o.set {
		return "none"
	}
	return fmt.Sprint(o.value)
}
