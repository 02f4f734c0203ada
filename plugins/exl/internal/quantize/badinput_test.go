package quantize

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

func TestBadInputWritesNothing(t *testing.T) {
	lastWeight := func(value float32) func(*Options) {
		return func(o *Options) {
			weights := read(t, o.Source, hf.WeightsFile)
			write(t, filepath.Join(o.Source, hf.WeightsFile), weights[:len(weights)-2]+string(hf.EncodeFloats("BF16", []float32{value})))
		}
	}
	quantized := func(o *Options) {
		dir := t.TempDir()
		require.NoError(t, testmodel.WriteLike(dir, o.Source, testmodel.FourBits()))
		o.Source = dir
	}
	for message, spoil := range map[string]func(*Options){
		`--bits is 0.5, and must be from 1 to 8`:            func(o *Options) { o.Bits = 0.5 },
		`--bits is 8.5,`:                                    func(o *Options) { o.Bits = 8.5 },
		`--bits is NaN,`:                                    func(o *Options) { o.Bits = math.NaN() },
		`--head-bits is 12, and must be from 1 to 8, or 16`: func(o *Options) { o.HeadBits = 12 },
		`config.json: already quantized \(EXL3\)`:           quantized,
		`model.safetensors: already quantized, as it has \S+.trellis`: func(o *Options) {
			config := read(t, o.Source, hf.ConfigFile)
			quantized(o)
			write(t, filepath.Join(o.Source, hf.ConfigFile), config)
		},
		`m.gguf: already quantized \(GGUF\)`:                             func(o *Options) { o.Source = write(t, filepath.Join(o.Source, "m.gguf"), "GGUF....") },
		`text.txt: too little calibration text: it has \d+ tokens, and`:  func(o *Options) { write(t, o.Calibration, "A few words.") },
		`text.txt: too little calibration text: it has 0 tokens`:         func(o *Options) { write(t, o.Calibration, "") },
		`text.txt: the calibration text is not UTF-8`:                    func(o *Options) { write(t, o.Calibration, strings.Repeat("caf\xe9 ", 5000)) },
		`the calibration text: stat \S+gone: no such file`:               func(o *Options) { o.Calibration += "gone" },
		`model.safetensors: tensor \S+ holds NaN, and weights must be`:   lastWeight(float32(math.NaN())),
		`model.safetensors: tensor \S+ holds -Inf, and weights must be`:  lastWeight(float32(math.Inf(-1))),
		`model.safetensors: tensor \S+ holds 131072, which is too large`: lastWeight(1 << 17),
		`the output folder is in use: it holds config.json`:              func(o *Options) { o.Out = o.Source },
		`the output folder: open \S+text.txt: not a directory`:           func(o *Options) { o.Out = o.Calibration },
	} {
		o := options(t, plainModel(t, "llama", "BF16", nil), 4)
		out := o.Out
		spoil(&o)
		err := Run(t.Context(), o)
		require.Error(t, err, message)
		require.Regexp(t, message, err.Error())
		_, err = os.Stat(out)
		require.ErrorIs(t, err, os.ErrNotExist, message)
	}
}
