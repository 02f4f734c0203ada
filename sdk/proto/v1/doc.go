// Package protov1 is generated from engine.proto by `make generate`. The protocol is stable;
// this Go form of it is not public API, and Go engines use package sdk.
package protov1
