// Package sdk is the contract between Tacho and its engines. With backendtest, it is the module's only public Go API.
//
// An engine is a program whose main calls [Serve] with a [Plugin]. Tacho starts one process for each
// model, asks it to open a [Backend], and sends that backend requests. [Generation] does the counting,
// the clocks and the stop strings, so that an engine supplies only tokens.
//
// "tacho plugin new NAME" writes an engine to start from, and package
// [github.com/tacho/tacho/sdk/backendtest] checks one.
//
// Types grow by fields and abilities by optional interfaces; no exported interface gains a method.
// Write struct literals with field names.
package sdk
