package lora

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/stretchr/testify/require"
)

func TestNames(t *testing.T) {
	snapshot := "/hub/models--org--sql-v2/snapshots/" + strings.Repeat("0", 40)
	for _, source := range []string{
		"org/sql-v2", "org/sql-v2@main:F16", snapshot, snapshot + "/a.gguf", "./tuned/sql-v2/", "tuned/sql-v2.gguf", "/a/b/sql-v2.gguf",
	} {
		require.Equal(t, []string{"sql-v2"}, Names([]string{source}), source)
	}
	require.Equal(t, []string{"a", "a-2", "a-3"}, Names([]string{"x/a", "y/a", "a.gguf"}))
}

const (
	plain = `{"peft_type": "LORA", "lora_alpha": 8}`
	keysB = "base_model.model.model.layers.3.self_attn.k_proj.lora_B.weight"
)

// folder holds one tensor of rank 4, whose row i is all rows[i].
func folder(t *testing.T, config, tensor string, rows ...float32) string {
	dir := t.TempDir()
	header := fmt.Sprintf(`{%q: {"dtype": "F32", "shape": [%d, 4], "data_offsets": [0, %d]}}`, tensor, len(rows), 16*len(rows))
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	for _, row := range rows {
		file, _ = binary.Append(file, binary.LittleEndian, slices.Repeat([]float32{row}, 4))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, WeightsFile), file, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, ConfigFile), []byte(config), 0o600))
	return dir
}

func TestScalesAndRowOrder(t *testing.T) {
	for _, c := range []struct {
		config, arch string
		want         []float32
	}{
		{plain, "llama", []float32{0, 4, 2, 6, 8, 12, 10, 14}},
		{plain, "qwen3", []float32{0, 2, 4, 6, 8, 10, 12, 14}},
		{`{"peft_type": "LORA", "lora_alpha": 8, "use_rslora": true}`, "qwen3", []float32{0, 4, 8, 12, 16, 20, 24, 28}},
	} {
		out, err := os.Create(filepath.Join(t.TempDir(), "out.gguf"))
		require.NoError(t, err)
		require.NoError(t, convertPEFT(out, folder(t, c.config, keysB, 0, 1, 2, 3, 4, 5, 6, 7), base{arch: c.arch, heads: 4, kvHeads: 2}))
		require.NoError(t, out.Close())
		file, err := gguf.Open(out.Name())
		require.NoError(t, err)
		_, data, err := file.TensorReader("blk.3.attn_k.weight.lora_b")
		require.NoError(t, err)
		var rows [8][4]float32
		require.NoError(t, binary.Read(data, binary.LittleEndian, &rows))
		require.NoError(t, file.Close())
		for i, row := range rows {
			require.Equal(t, slices.Repeat(c.want[i:i+1], 4), row[:], "row %d of %v", i, c)
		}
	}
}

func TestFoldersThatAreRefused(t *testing.T) {
	llama := base{arch: "llama", heads: 2, kvHeads: 1}
	for message, dir := range map[string]string{
		"its peft_type":         folder(t, `{"peft_type": "IA3"}`, keysB, 1, 2),
		"its alpha_pattern":     folder(t, `{"peft_type": "LORA", "alpha_pattern": {"k_proj": 4}}`, keysB, 1, 2),
		"its init_lora_weights": folder(t, `{"peft_type": "LORA", "init_lora_weights": "pissa"}`, keysB, 1, 2),
		"unexpected end":        folder(t, `{`, keysB, 1, 2),
		"is not a LoRA factor":  folder(t, plain, "base_model.model.lm_head.weight", 1, 2),
		"routed experts":        folder(t, plain, "base_model.model.model.layers.0.mlp.experts.lora_B.weight", 1, 2),
		"a gate and an up":      folder(t, plain, "base_model.model.model.layers.0.shared_mlp.input_linear.lora_B.weight", 1, 2, 3),
		"0 value heads":         folder(t, plain, "base_model.model.model.layers.0.linear_attn.in_proj_z.lora_B.weight", 1, 2),
		"3 rows":                folder(t, plain, keysB, 1, 2, 3),
		"holds NaN":             folder(t, plain, keysB, 1, float32(math.NaN())),
	} {
		require.ErrorContains(t, convertPEFT(io.Discard, dir, llama), message)
	}
	require.ErrorContains(t, convertPEFT(io.Discard, folder(t, plain, keysB, 1, 2), base{arch: "falcon"}), "convert_lora_to_gguf.py")
}
