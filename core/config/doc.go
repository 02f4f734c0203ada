// Package config reads Tacho's configuration and reports every mistake in it at once, each with its file and line.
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
//	empty     "true" if the value may be an empty string
//	own       "true" on a key of [Model] that model_defaults does not take
//	shared    "true" on the block model_defaults, which leaves those keys out
//
// Rules that involve several keys start at check.go. A new key also needs a row in docs/reference/configuration.md,
// which a test holds to these fields. What needs an engine or a template to check, the caller supplies in [Options].
//
// [Config.With] adds the models that were found in folders or pulled, without reading the file again.
// [Config.Entries] lists every name that is served, with its defaults. A preset is such a name and not a model:
// it shares its model's engine, and differs only in the defaults that its requests get.
//
// This package is not public API; only sdk is.
package config
