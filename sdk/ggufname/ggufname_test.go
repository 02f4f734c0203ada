package ggufname

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestType(t *testing.T) {
	for name, want := range map[string]string{
		"Qwen2.5-7B-Instruct-Q4_K_M.gguf":     "Q4_K_M",
		"llama-2-7b.q8_0.gguf":                "Q8_0",
		"ggml_model_iq4_xs.gguf":              "IQ4_XS",
		"m-Q4_K_M_imat.gguf":                  "Q4_K_M",
		"m-bf16-Q4_0.gguf":                    "Q4_0",
		"m-fp16.gguf":                         "F16",
		"m-BF16.gguf":                         "BF16",
		"m-MXFP4_MOE.gguf":                    "MXFP4_MOE",
		"Q6_K/m-00001-of-00002.gguf":          "Q6_K",
		"m-UD-Q2_K_XL-00001-of-00003.gguf":    "UD-Q2_K_XL",
		"seq2seq-model-with-no-type-QwQ.gguf": "",
	} {
		require.Equal(t, want, Type(name), name)
	}
}

// list reads names, each with its size after an equals sign if that matters.
func list(text string) Files {
	sizes := map[string]int64{}
	for field := range strings.FieldsSeq(text) {
		name, size, _ := strings.Cut(field, "=")
		sizes[name], _ = strconv.ParseInt(size, 10, 64)
	}
	return List(sizes)
}

func TestSideFilesAreNoModels(t *testing.T) {
	for _, c := range []struct{ models, side string }{
		{"m-MXFP4.gguf", "eagle3-m-Q8_0.gguf EAGLE3-m-BF16.gguf dflash-m-Q8_0.gguf DSpark_m.gguf mtp-m.gguf drafts/mtp-m-Q4_0.gguf"},
		{"m-Q2_K.gguf", "MTP/mtp-m-Q8_0.gguf MTP/m-Q8_0-MTP.gguf Eagle3/Q8_0/m.gguf"},
		{"m-Q2_K.gguf", "mmproj-F16.gguf m.MMPROJ-Q8_0.gguf mmproj/m-F16.gguf imatrix_unsloth.gguf m.imatrix.gguf"},
		{"m-Q4_K_M.gguf=4800 m-Q4_K_M-imatrix.gguf=4800 imatrix/m-IQ1_S.gguf=2000", "m-BF16.imatrix.gguf=5"},
		{"m-Q4_K_M.gguf=4800 m-lora-merged-Q2_K.gguf=3100", "m-LoRA-F16.gguf=160 adapters/style-Q8_0.gguf=80 adapter_model.gguf=160"},
		{"Q3_K_M/m-Q3_K_M-00001-of-00002.gguf=45000", "m-mtp-Q8_0.gguf=3700 m-MTP-BF16.gguf=7000 m-DFlash-Q4_K_M.gguf=900"},
		{"m-Q4_K_M.gguf=6400", "m-mtp-BF16.gguf=4200 m-assistant-Q8_0.gguf=100 m-draft-Q4_0.gguf=400"},
		{"Qwen3.5-27B-MTP-Q4_K_M.gguf=16500 Qwen3.5-27B-MTP-UD-IQ2_XXS.gguf=8600 Qwen3.5-27B-BF16.gguf=54000", ""},
		{"m-mtp-kl-BF16.gguf=17100 m-mtp-kl-IQ3_M.gguf=5600", "mtp-m-mtp-kl-Q8_0.gguf=2300 m-mtp-kl-mtp-Q8_0.gguf=2300"},
		{"my-lora.gguf=16000 my-lora-Q4_K_M.gguf=4800 smtp-helper-Q4_0.gguf=400 flora-Q4_0.gguf=400", ""},
	} {
		require.Equal(t, list(c.models).Names(), list(c.models+" "+c.side).Models().Names())
	}
}

func TestTheDefaultIsNearestToQ4KM(t *testing.T) {
	order := strings.Fields(`m-Q4_K_M.gguf m-Q4_K_M-hip.gguf m-UD-Q4_K_M.gguf m-UD-Q4_K_XL.gguf m.q4_k_s.gguf m-IQ4_XS.gguf m-MXFP4_MOE.gguf
		m-Q4_0.gguf m-Q4_0_4_4.gguf m-Q5_K_M.gguf m-Q5_0.gguf m-Q3_K_M.gguf m-IQ3_XXS.gguf m-Q6_K.gguf m-Q8_0.gguf m-UD-Q8_K_XL.gguf
		m-Q2_K.gguf m-UD-TQ1_0.gguf m-fp16.gguf m-BF16.gguf m-F32.gguf m.gguf`)
	for i, want := range order {
		require.Equal(t, want, list(strings.Join(order[i:], " "))[0].Name)
	}
}

func TestTagged(t *testing.T) {
	files := list(`m-Q4_K_M.gguf=1 m-Q4_K_M_L.gguf=2 m-Q4_K_M_imat.gguf=2 m-Q4_K_M-XL.gguf=2 m-UD-Q4_K_M.gguf=2 m-UD-Q4_K_XL.gguf m-IQ4_XS-4.19bpw.gguf
		m-bf16-Q4_0.gguf m-fp16.gguf m_q5_0.gguf m.i1-Q6_K.gguf m-APEX-Mini.gguf Q8_0/m-00002-of-00002.gguf`)
	for tag, want := range map[string]string{
		"Q4_K_M": "m-Q4_K_M.gguf", "UD-Q4_K_M": "m-UD-Q4_K_M.gguf", "Q4_K_XL": "m-UD-Q4_K_XL.gguf", "Q4_K_M-XL": "m-Q4_K_M-XL.gguf",
		"F16": "m-fp16.gguf", "FP16": "m-fp16.gguf", "Q5_0": "m_q5_0.gguf", "Q8_0": "Q8_0/m-00001-of-00002.gguf",
		"I1-Q6_K": "m.i1-Q6_K.gguf", "MINI": "m-APEX-Mini.gguf", "IQ4_XS-4.19BPW": "m-IQ4_XS-4.19bpw.gguf",
	} {
		require.Equal(t, want, files.Tagged(tag)[0].Name, tag)
	}
	for _, tag := range []string{"Q4_K", "Q4_XS", "BF16", "MIN"} {
		require.Empty(t, files.Tagged(tag), tag)
	}
}
