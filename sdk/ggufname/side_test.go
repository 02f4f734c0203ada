package ggufname

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASmallSideFileWhateverTheModelIsCalled(t *testing.T) {
	for models, side := range map[string]string{
		"Q-27B-MTP-Q8_0.gguf=28000":                         "Q-27B-DFlash-Q4_K_M.gguf=1000",
		"M-Q8_0-imatrix.gguf=28000":                         "M-MTP-Q4_K_M.gguf=300",
		"Code-Assistant-7B-Q8_0.gguf=7500":                  "draft-0.5B-Q4_K_M.gguf=300",
		"Q-27B-MTP-Q4_K_M.gguf=16000":                       "Q-27B-MTP-head-Q8_0.gguf=450 Q-27B-MTP-Q8_0.gguf=450",
		"M-Q8_0.gguf=8000":                                  "dflash2-M-Q4_K_M.gguf=8000 M-EAGLE-3-Q4_K_M.gguf=300 M-projector-Q4_K_M.gguf=200",
		"D-IQ2XXS-w2Q2K-imatrix.gguf=80000":                 "D-MTP-Q4K-Q8_0-F32.gguf=3500",
		"D-Q4KExperts-imatrix.gguf=80000":                   "",
		"M-APEX-imatrix.gguf=16000":                         "M-MTP-Q8_0.gguf=400 M-imatrix.gguf=5",
		"Eagle-7B-Q4_K_M.gguf=4500 Eagle-7B-F16.gguf=15000": "",
		"Q-MTP-F16.gguf=69000 Q-MTP-APEX-Mini.gguf=12000":   "",
		"m-F16.gguf=21000":                                  "m-mtp.gguf=4200",
		"m-F16.gguf=100":                                    "m-imatrix.gguf=100 mmproj/a/m.gguf=100 DFlash2/m.gguf=100",
	} {
		require.Equal(t, list(models).Names(), list(models+" "+side).Models().Names())
	}
}

func TestTheDefaultIsAWholeModel(t *testing.T) {
	for want, files := range map[string]string{
		"m-8b-Q8_0.gguf":      "m-8b-Q8_0.gguf=8500 m-0.6b-Q4_K_M.gguf=400",
		"M-APEX-Compact.gguf": "M-F16.gguf=69000 M-APEX-Balanced.gguf=24000 M-APEX-Compact.gguf=16000 M-APEX-Mini.gguf=12000",
		"M-Q8_0.gguf":         "M-F16.gguf=69000 M-APEX-Compact.gguf=16000 M-Q8_0.gguf=37000",
		"M-F16.gguf":          "M-F16.gguf=16000 M.gguf=32000 vocoder.gguf=900",
		"m-Q4_K_M.gguf":       "m.gguf=32000 m-Q4_K_M.gguf=4800",
		"a-Q4_K_M.gguf":       "a-Q4_K_M.gguf=100 a-i1-IQ1_S.gguf=101",
	} {
		require.Equal(t, want, list(files).Models()[0].Name)
	}
}

func TestAProjectorIsNamedLikeItsModel(t *testing.T) {
	const family = "m-1b-Q8_0.gguf m-8b-Q8_0.gguf mmproj-m-1b-f16.gguf "
	for files, want := range map[string]string{
		family + "mmproj-m-8b-f16.gguf mmproj-m-8b-Q8_0.gguf": "mmproj-m-8b-f16.gguf mmproj-m-8b-Q8_0.gguf",
		family + "mmproj-F16.gguf":                            "mmproj-F16.gguf",
		family:                                                "",
		"m-8b-Q8_0.gguf mmproj-base-7b-f16.gguf":              "mmproj-base-7b-f16.gguf",
		"m-8b-Q8_0.gguf mmproj-a-f16.gguf mmproj-m-BF16.gguf": "mmproj-m-BF16.gguf",
	} {
		require.Equal(t, list(want).Names(), list(files).Projectors("m-8b-Q8_0.gguf").Names(), files)
	}
}
