package cuda

import (
	"testing"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
)

func TestSnapshots(t *testing.T) {
	r := reference(t, "gemma3")
	dir := r.Write(t)
	testmodel.CheckSnapshots(t, load(t, dir, 128), load(t, dir, 128), r.Tokens)
}
