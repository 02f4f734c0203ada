package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var visionRepo = contents{"m-Q8_0.gguf": "model", "mmproj-BF16.gguf": "bf16", "mmproj-F16.gguf": "f16", "mmproj-Q8_0.gguf": "q8"}

func addOn(t *testing.T, weightType string) (string, error) {
	snapshot, err := newClient().ResolveAddOn(t.Context(), Source{Repo: "org/repo", Type: weightType})
	if err != nil {
		return "", err
	}
	return snapshot.Source.Path, nil
}

func TestAProjectorByItsRepository(t *testing.T) {
	m := newMockHub(t)
	m.push("main", visionRepo)
	for weightType, want := range map[string]string{"": "f16", "Q8_0": "q8"} {
		path, err := addOn(t, weightType)
		require.NoError(t, err)
		require.Equal(t, want, read(t, path))
		require.Len(t, m.weightsTaken(), 1)
	}
	_, err := addOn(t, "Q4_0")
	require.ErrorContains(t, err, "no mmproj file of type Q4_0")
}

func TestAnAdapterByItsRepository(t *testing.T) {
	m := newMockHub(t)
	m.push("main", contents{"adapter_config.json": "{}", "adapter_model.safetensors": "peft", "checkpoint-1/adapter_model.safetensors": "old", "a-F16.gguf": "gguf"})
	folder, err := addOn(t, "")
	require.NoError(t, err)
	require.Equal(t, "{}peft", read(t, folder, "adapter_config.json")+read(t, folder, "adapter_model.safetensors"))
	require.Len(t, m.weightsTaken(), 1)
	file, err := addOn(t, "F16")
	require.NoError(t, err)
	require.Equal(t, "gguf", read(t, file))
}

func TestAModelBringsItsProjector(t *testing.T) {
	m := newMockHub(t)
	m.push("main", visionRepo)
	beside := filepath.Join(filepath.Dir(resolve(t, "org/repo").Source.Path), "mmproj-F16.gguf")
	require.Equal(t, "f16", read(t, beside))
	require.Len(t, m.weightsTaken(), 2)

	require.NoError(t, os.Remove(beside))
	t.Setenv("HF_HUB_OFFLINE", "1")
	resolve(t, "org/repo")
}
