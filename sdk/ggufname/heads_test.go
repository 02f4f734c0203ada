package ggufname

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHeadIsNamedLikeItsModel(t *testing.T) {
	// The model comes first, and the heads are in order.
	for files, want := range map[string]string{
		"m-Q4_K_M.gguf mtp-m-BF16.gguf mtp-m-Q8_0.gguf mtp-m-Q4_0.gguf":              "mtp-m-Q4_0.gguf mtp-m-Q8_0.gguf mtp-m-BF16.gguf",
		"m-BF16.gguf mtp-m-BF16.gguf mtp-m-Q4_0.gguf":                                "mtp-m-BF16.gguf mtp-m-Q4_0.gguf",
		"m-UD-Q4_K_XL.gguf MTP/m-Q8_0-MTP.gguf":                                      "MTP/m-Q8_0-MTP.gguf",
		"Q6_K/m-Q6_K-00001-of-00002.gguf mtp/m-Q8_0.gguf Q8_0/mtp-m-Q8_0.gguf":       "mtp/m-Q8_0.gguf",
		"Q6_K/m-Q6_K.gguf mtp-m-Q6_K.gguf Q6_K/mtp-m-F16.gguf":                       "Q6_K/mtp-m-F16.gguf",
		"m-8b-it-qat-Q4_0.gguf mtp-m-8B-it.gguf mtp-Q4_0.gguf":                       "mtp-m-8B-it.gguf",
		"M-APEX-Mini.gguf M-APEX-Compact.gguf M-Q8_0.gguf mtp-Q8_0.gguf":             "mtp-Q8_0.gguf",
		"Q-27B-MTP-Q4_K_M.gguf=16000 Q-27B-MTP-head-Q8_0.gguf=450":                   "Q-27B-MTP-head-Q8_0.gguf",
		"g-4-E4B-it-Q4_K_M.gguf=5000 g-4-E4B-it-assistant.Q8_0.gguf=100":             "g-4-E4B-it-assistant.Q8_0.gguf",
		"D-IQ2XXS-w2Q2K-imatrix.gguf=80000 D-MTP-Q4K-Q8_0-F32.gguf=3500":             "D-MTP-Q4K-Q8_0-F32.gguf",
		"m-8b-Q8_0.gguf m-1b-Q8_0.gguf mtp-m-1b-Q8_0.gguf mtp-m-8b-Q8_0.gguf":        "mtp-m-8b-Q8_0.gguf",
		"m-8b-Q8_0.gguf m-1b-Q8_0.gguf mtp-m-1b-Q8_0.gguf mtp-m-Q8_0.gguf mtp.gguf":  "",
		"m-Q8_0.gguf other-Q8_0.gguf mtp-Q8_0.gguf":                                  "",
		"m-Q8_0.gguf mtp-other-Q8_0.gguf mtp-m-coder-Q8_0.gguf":                      "",
		"Qwen3.5-0.8B-Q8_0.gguf mtp-Qwen3.5-8B-Q8_0.gguf mtp-Qwen3.6-0.8B.gguf":      "",
		"m-Q4_K_M.gguf=16000 m-MTP-Q4_K_M.gguf=16500":                                "",
		"m-MTP-Q8_0.gguf=9000 eagle3-m-MTP.gguf m-MTP-DFlash.gguf mmproj-m-MTP.gguf": "",
		"m-MTP-Q8_0.gguf=9000 m-MTP-imatrix.gguf m-MTP-lora.gguf dflash/m-MTP.gguf":  "",
		"mtp-m-Q8_0.gguf mtp-m-Q4_0.gguf m-Q8_0.gguf":                                "",
	} {
		model, _, _ := strings.Cut(strings.Fields(files)[0], "=")
		var got []string
		for _, f := range list(files).Heads(model) {
			got = append(got, f.Name)
		}
		require.Equal(t, want, strings.Join(got, " "), files)
	}
}

func TestDraftsOfEveryKind(t *testing.T) {
	const drafts = "mtp-m-Q8_0.gguf eagle3-m-Q8_0.gguf dflash-m-Q8_0.gguf MTP/m.gguf"
	require.Equal(t, list(drafts).Names(), list(drafts+" m-MTP-Q8_0.gguf mmproj-m-MTP-F16.gguf imatrix.gguf").Drafts().Names())
}
