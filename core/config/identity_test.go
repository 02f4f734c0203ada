package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The history stores these names.
func TestIdentity(t *testing.T) {
	file := write(t, oneModel+`listen = "localhost:1"`)
	for want, o := range map[string]Options{
		`file "` + file + `"`:          {File: file, Listen: "localhost:2"},
		`model "org/a"`:                {Source: "org/a", Set: []string{"context=512"}},
		`model "org/a" at localhost:3`: {Source: "org/a", Environ: []string{"TACHO_LISTEN=localhost:3"}},
	} {
		require.Equal(t, want, load(t, o).Identity.Name)
	}
}

func TestAMemoryBudgetOfZeroIsNotSet(t *testing.T) {
	c := load(t, Options{Source: "org/a", Set: []string{"memory.ram=0", "memory.vram=0GB", "cache.ram=0"}})
	require.Equal(t, Memory{}, c.Memory)
	require.Equal(t, new(Bytes(0)), c.Cache.RAM)
}
