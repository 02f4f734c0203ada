//go:build full

package engine

import (
	"testing"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/exacttest"
	"github.com/tacho/tacho/sdk"
)

// These are the kernels of every processor without AVX2. The model is as small as can be, since they are slow.
func TestRepliesAreExactInPlainGo(t *testing.T) {
	model := tinyModel(t, "Llama", `"model_type": "llama", "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1,
		"num_key_value_heads": 1, "head_dim": 8`, testmodel.Options{})
	exacttest.CheckBriefly(t, exacttest.Subject{Plugin: Plugin(), Model: model, Options: sdk.Values{"kernels": "go"}})
	hybrid := tinyModel(t, "Qwen3_5", `"model_type": "qwen3_5_text", "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1,
		"num_key_value_heads": 1, "head_dim": 8, "full_attention_interval": 2, "linear_num_key_heads": 1, "linear_num_value_heads": 2,
		"linear_key_head_dim": 8, "linear_value_head_dim": 8`, testmodel.Options{})
	exacttest.CheckBriefly(t, exacttest.Subject{Plugin: Plugin(), Model: hybrid, Options: sdk.Values{"kernels": "go"}})
}
