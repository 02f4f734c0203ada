// Package config reads Tacho's configuration and reports every mistake in it at once, each with its place.
//
// [Load] merges defaults, an HCL file, TACHO_* variables and flags, in that order. All four are driven by
// the fields of [Config], so a new key or block is one new field. A struct is a block, a map of structs
// is a labelled block, and the tags are:
//
//	koanf     the key's name, or "-" for a field that is not a key
//	default   its default, written as in a variable
//	example   a valid value, written as in the file, for error messages
//	required  "true" if the key must be given
//	path      "true" if the value is a path, to be made absolute
//	choices   the values allowed, with commas between them
//	min, max  inclusive bounds
//	above     an exclusive lower bound
//
// Rules that involve several keys are in check.go.
//
// This package is not public API; only sdk is.
package config
