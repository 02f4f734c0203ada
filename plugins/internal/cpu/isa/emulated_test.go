//go:build emulated

package isa

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kernels' tests leave out a set that the processor lacks, so make test-isa could otherwise pass without running them.
func TestTheEmulatedProcessorHasItsSets(t *testing.T) {
	want := map[string][]Set{
		"sapphire_rapids": {AVX512, AVXVNNI, AVX2, Go},
		"arrow_lake":      {AVXVNNI, AVX2, Go},
	}
	require.Equal(t, want[os.Getenv("EMULATED_CPU")], Available())
}
