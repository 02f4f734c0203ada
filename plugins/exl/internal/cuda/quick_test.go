//go:build !full

package cuda

const full = false
