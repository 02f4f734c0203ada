package cpu

import (
	"testing"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
)

func TestSnapshots(t *testing.T) {
	r := reference(t, "gemma3")
	dir := r.Write(t)
	for _, bits := range []int{16, 8} {
		testmodel.CheckSnapshots(t, load(t, dir, Config{KVBits: bits}), load(t, dir, Config{KVBits: bits}), r.Tokens)
	}
}
