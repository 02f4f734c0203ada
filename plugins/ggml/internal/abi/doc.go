// Package abi opens llama.cpp's libraries, and checks that their structs have the layouts that yzma, the Go binding,
// assumes. Start at [Load].
//
// yzma mirrors C structs by hand, and a library with other layouts loads without complaint and then misreads them. The
// version number is no guide: many versions share their layouts, and a build between two releases carries the number of
// one of them.
//
// Always use [Init], [ContextDefaultParams] and [InitFromModel] instead of yzma's own versions.
package abi
