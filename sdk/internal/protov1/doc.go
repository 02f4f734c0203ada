// Package protov1 is generated from sdk/proto by `make generate`.
package protov1
