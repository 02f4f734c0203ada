//go:build full

package quantize

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each source also goes through exllamav3, which gives the padded plain matrices that it writes at 16 bits.
func TestExllamav3LoadsOurCheckpointsAndWeLoadWhatItWrites(t *testing.T) {
	python := os.Getenv("TACHO_TEST_EXLLAMAV3")
	if python == "" {
		t.Skip("set TACHO_TEST_EXLLAMAV3 to a Python that has exllamav3 " + layoutVersion + " and transformers")
	}
	experts := object{
		"enable_moe_block": true, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 50, "global_head_dim": 64, "final_logit_softcapping": 5.5,
	}
	var folders []string
	for _, c := range []struct {
		name, dtype string
		changes     object
		// unread says that exllamav3 cannot load the source, by its names or its odd sizes.
		unread bool
	}{
		{name: "llama-biases", dtype: "F32"}, {name: "mistral"}, {name: "qwen2-no-window"}, {name: "qwen3"}, {name: "qwen3-moe-every-layer"},
		{name: "qwen35", dtype: "F16", unread: true}, {name: "qwen35-multimodal"}, {name: "qwen35-moe"},
		{name: "gemma3-multimodal"}, {name: "gemma4", changes: experts}, {name: "gemma4-unified"},
		{name: "gpt-oss", unread: true}, {name: "gpt-oss-mxfp4", dtype: "MXFP4"}, {name: "glm4-moe"},
		{name: "mistral3"}, {name: "ministral3"}, {name: "ministral3-text"}, {name: "phi3-longrope", unread: true}, {name: "smollm3"},
	} {
		o := options(t, plainModel(t, c.name, c.dtype, c.changes), 6)
		o.Out = filepath.Join(t.TempDir(), c.name)
		require.NoError(t, Run(t.Context(), o))
		if folders = append(folders, o.Out); !c.unread {
			folders = append(folders, o.Out+"-source")
			require.NoError(t, os.Rename(o.Source, o.Out+"-source"))
		}
	}
	output, err := exec.CommandContext(t.Context(), python, append([]string{"testdata/reload.py"}, folders...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, folder := range folders {
		require.Less(t, typicalError(t, folder, folder+"-again"), 2e-3, filepath.Base(folder))
	}
}
