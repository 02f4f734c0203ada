//go:build !amd64

package graphhook

func deltaRule(_, _, _, _, _, _ *float32, _, _ int, _, _, _ float32) {
	panic("no hook fits this processor")
}
