package checkpoint_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

const up = "model.layers.0.mlp.up_proj"

type tensor struct {
	dtype string
	shape []int
	data  string // zeros follow it
}

// tensors holds changes to a checkpoint's tensors. An entry with no type removes its tensor.
type tensors map[string]tensor

func edit(t *testing.T, dir string, changes tensors) {
	old, err := hf.OpenShard(filepath.Join(dir, hf.WeightsFile))
	require.NoError(t, err)
	defer old.Close()
	w := checkpoint.Writer{Dir: dir}
	for name, x := range old.Tensors {
		if _, changed := changes[name]; !changed {
			require.NoError(t, w.Add(name, x.DType, x.Shape, x.Data))
		}
	}
	for name, x := range changes {
		if x.dtype != "" {
			require.NoError(t, w.Add(name, x.dtype, x.shape, strings.NewReader(x.data+string(make([]byte, 1<<16)))))
		}
	}
	require.NoError(t, w.Close())
}

func put(t *testing.T, dir, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func shard(header string, size int) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + string(make([]byte, size))
}

// requireFault loads path, and expects an error that begins with the file and has the cause.
func requireFault(t *testing.T, path string, kind sdk.ErrorKind, file, cause string) {
	t.Helper()
	_, _, err := load(path)
	require.ErrorContains(t, err, cause)
	require.True(t, strings.HasPrefix(err.Error(), file+": "), err)
	require.Equal(t, kind, sdk.AsError(err).Kind, err)
}

func TestBadTensors(t *testing.T) {
	of := func(dtype string, shape ...int) tensor { return tensor{dtype: dtype, shape: shape} }
	for kind, cases := range map[sdk.ErrorKind]map[string]tensors{
		sdk.Invalid: {
			"tensor model.norm.weight is missing":                         {"model.norm.weight": {}},
			"tensor model.embed_tokens.weight is missing":                 {"model.embed_tokens.weight": {}},
			"tensor lm_head.trellis is missing":                           {"lm_head.trellis": {}},
			"up_proj.trellis is missing":                                  {up + ".trellis": {}},
			"up_proj.svh is missing":                                      {up + ".svh": {}},
			"k_proj.bias is missing":                                      {"model.layers.0.self_attn.k_proj.bias": {}},
			"norm.weight has shape [25], but config.json implies [24]":    {"model.norm.weight": of("F16", 25)},
			"has shape [128 128], but config.json implies [50 24]":        {"model.embed_tokens.weight": of("F16", 128, 128)},
			"has shape [8 8 64], but config.json implies [8 16 64]":       {up + ".trellis": of("I16", 8, 8, 64)},
			"trellis has shape [], but":                                   {up + ".trellis": of("I16")},
			"up_proj.suh has shape [24], but config.json implies [128]":   {up + ".suh": of("F16", 24)},
			"up_proj.su has shape [128], but config.json implies [8]":     {up + ".suh": {}, up + ".su": of("I16", 128)},
			"up_proj.bias has shape [7], but config.json implies [130]":   {up + ".bias": of("F16", 7)},
			"up_proj.mul1 has shape [0], but":                             {up + ".mul1": of("I32", 0)},
			"model.layers.0.mlp.up_proj is marked as both mcg and mul1":   {up + ".mcg": {dtype: "I32", data: "\xed\x1f\xac\xcb"}},
			"weight has shape [24 130], but config.json implies [130 24]": {up + ".trellis": {}, up + ".weight": of("F16", 24, 130)},
		},
		sdk.Unsupported: {
			"trellis has type I32, not I16":                     {up + ".trellis": of("I32", 8, 16, 32)},
			"has type I16, not BF16 or F16 or F32":              {"model.norm.weight": of("I16", 24)},
			"has 4.5 bits a weight, and the mul1 codebook has":  {up + ".trellis": of("I16", 8, 16, 72)},
			"has 2.5 bits a weight, and the 3inst codebook has": {up + ".trellis": of("I16", 8, 16, 40), up + ".mul1": {}},
			"has 4.0625 bits a weight":                          {up + ".trellis": of("I16", 8, 16, 65)},
			"has 0 bits a weight":                               {up + ".trellis": of("I16", 8, 16, 0)},
			"experimental multiplier 0x7, not 0x83dcd12d":       {up + ".mul1": {dtype: "I32", data: "\x07"}},
			"slice.0.trellis is part of a matrix split":         {up + ".slice.0.trellis": of("I16", 1)},
			"rank1.trellis is part of a matrix split":           {up + ".rank1.trellis": of("I16", 1)},
			"is part of a quantized embedding":                  {"model.embed_tokens.trellis": of("I16", 1)},
		},
	} {
		for cause, changes := range cases {
			dir := write(t, testmodel.FourBits())
			edit(t, dir, changes)
			requireFault(t, dir, kind, filepath.Join(dir, hf.WeightsFile), cause)
		}
	}
}

func TestPlainWeightsDisagreeWithConfig(t *testing.T) {
	for cause, change := range map[string][2]string{
		"tensor lm_head.weight is missing":                      {"true", "false"},
		"tensor model.layers.1.self_attn.q_proj.weight is miss": {`layers": 1`, `layers": 2`},
		"has shape [50 24], but config.json implies [51 24]":    {"50", "51"},
	} {
		dir := write(t, testmodel.Options{})
		put(t, dir, hf.ConfigFile, strings.Replace(config, change[0], change[1], 1))
		requireFault(t, dir, sdk.Invalid, filepath.Join(dir, hf.WeightsFile), cause)
	}
}

func TestOnlyEXL3IsPadded(t *testing.T) {
	dir := write(t, testmodel.Options{})
	edit(t, dir, tensors{up + ".weight": {dtype: "F16", shape: []int{256, 24}}})
	requireFault(t, dir, sdk.Invalid, filepath.Join(dir, hf.WeightsFile), "has shape [256 24], but config.json implies [130 24]")
}

func TestBadShards(t *testing.T) {
	dir := write(t, testmodel.Options{ShardBytes: 16000})
	last := filepath.Join(dir, "model-00002-of-00002.safetensors")
	require.NoError(t, os.Truncate(last, 1000))
	requireFault(t, dir, sdk.Invalid, last, "truncated or corrupt")
	put(t, dir, filepath.Base(last), shard("{}", 0))
	requireFault(t, dir, sdk.Invalid, filepath.Join(dir, hf.IndexFile), "tensor "+up+".weight is missing")
	require.NoError(t, os.Remove(last))
	requireFault(t, dir, sdk.Invalid, last, "missing: no such file")
}

func TestShardCutShortWhileOpen(t *testing.T) {
	c, w := open(t, write(t, testmodel.FourBits()))
	require.NoError(t, os.Truncate(c.Path(hf.WeightsFile), 10))
	_, err := w.Matrix(c.Model.Head)
	require.ErrorContains(t, err, c.Path(hf.WeightsFile)+": cannot be read, or was cut short")
}

var badHeaders = map[string]string{
	"too small":               "\x01",
	"not a safetensors file":  "<!doctype html>",
	"exceeds maximum":         "\xff\xff\xff\xff\xff\xff\xff\xff{}",
	"exceeds file payload":    "\xff\xff\xff\x00\x00\x00\x00\x00{}",
	"failed to parse header":  shard(`{"a": {"dtype": "F16", "shape": [4294967296], "data_offsets": [0, 0]}}`, 0),
	"negative dimension":      shard(`{"a": {"dtype": "F16", "shape": [-1, -1], "data_offsets": [0, 2]}}`, 2),
	"overflows":               shard(`{"a": {"dtype": "F16", "shape": [65536, 65536, 65536, 65536], "data_offsets": [0, 0]}}`, 0),
	"negative data offsets":   shard(`{"a": {"dtype": "F16", "shape": [1], "data_offsets": [-2, 0]}}`, 2),
	"exceed data size":        shard(`{"a": {"dtype": "F16", "shape": [1], "data_offsets": [0, 9223372036854775807]}}`, 2),
	"does not match dtype":    shard(`{"a": {"dtype": "F16", "shape": [1000000], "data_offsets": [0, 2]}}`, 2),
	"has shape [0 -1], but c": shard(`{"model.embed_tokens.weight": {"dtype": "F16", "shape": [0, -1], "data_offsets": [0, 0]}}`, 0),
}

func TestBadHeaders(t *testing.T) {
	dir := write(t, testmodel.Options{})
	for cause, content := range badHeaders {
		put(t, dir, hf.WeightsFile, content)
		requireFault(t, dir, sdk.Invalid, filepath.Join(dir, hf.WeightsFile), cause)
	}
}

func TestUnknownFamily(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, hf.ConfigFile, `{"architectures": ["MambaForCausalLM"]}`)
	requireFault(t, dir, sdk.Unsupported, filepath.Join(dir, hf.ConfigFile), "the family MambaForCausalLM is not supported")
}

func TestOtherMethodsByConfig(t *testing.T) {
	dir := t.TempDir()
	for _, method := range []string{"exl2", "gptq", "awq", "bitsandbytes"} {
		put(t, dir, hf.ConfigFile, `{"model_type": "llama", "quantization_config": {"quant_method": "`+method+`"}}`)
		requireFault(t, dir, sdk.Unsupported, filepath.Join(dir, hf.ConfigFile), "quantized with "+strings.ToUpper(method)+";")
	}
}

func TestOtherMethodsByTensors(t *testing.T) {
	scales := tensor{dtype: "F16", shape: []int{1, 128}}
	for method, changes := range map[string]tensors{
		"EXL2":        {up + ".q_weight": {dtype: "I32", shape: []int{3, 128}}},
		"GPTQ":        {up + ".qweight": {dtype: "I32", shape: []int{3, 128}}, up + ".scales": scales},
		"AWQ":         {up + ".qweight": {dtype: "I32", shape: []int{24, 16}}, up + ".scales": scales},
		"GPTQ or AWQ": {up + ".qweight": {dtype: "I32"}},
	} {
		dir := write(t, testmodel.Options{})
		changes[up+".weight"] = tensor{}
		edit(t, dir, changes)
		requireFault(t, dir, sdk.Unsupported, filepath.Join(dir, hf.WeightsFile), "quantized with "+method+";")
	}
}

func TestGGUF(t *testing.T) {
	const cause = "a GGUF file, which the exl engine does not read"
	dir := t.TempDir()
	file := filepath.Join(dir, "model.gguf")
	put(t, dir, "model.gguf", "GGUF\x03\x00\x00\x00")
	requireFault(t, file, sdk.Unsupported, file, cause)
	requireFault(t, dir, sdk.Unsupported, file, cause)
	put(t, dir, hf.ConfigFile, config)
	requireFault(t, dir, sdk.Unsupported, file, cause)
}
