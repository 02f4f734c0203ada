package quantize

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// settings is the quantization_config of config.json.
type settings struct {
	Method      string         `json:"quant_method"`
	Version     string         `json:"version"`
	Bits        float64        `json:"bits"`
	HeadBits    int            `json:"head_bits"`
	MTPBits     int            `json:"mtp_bits,omitempty"`
	Calibration map[string]int `json:"calibration"`
	OutScales   string         `json:"out_scales"`
	Codebook    string         `json:"codebook"`
	// Original is the source's quantization_config, which only an MXFP4 source has.
	Original json.RawMessage `json:"original_quantization_config,omitempty"`
	// Storage is only in quantization_config.json.
	Storage map[string]*storedModule `json:"tensor_storage,omitempty"`
}

type storedModule struct {
	Tensors    map[string]storedTensor `json:"stored_tensors"`
	Format     string                  `json:"quant_format,omitempty"`
	Bits       int                     `json:"bits_per_weight,omitempty"`
	Multiplier uint32                  `json:"mul1_multiplier,omitempty"`
}

type storedTensor struct {
	Shape []int  `json:"shape"`
	Bytes int64  `json:"n_bytes"`
	DType string `json:"dtype"`
}

var torchTypes = map[string]string{
	"BF16": "torch.bfloat16", "F16": "torch.float16", "F32": "torch.float32", "I16": "torch.int16", "I32": "torch.int32",
}

// otherFiles are not read here, but other programs look for them.
var otherFiles = []string{
	"tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json", "tekken.json",
	"preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json",
}

// assemble writes the checkpoint aside, and then moves it into the output. Its config.json goes last, as no
// program takes a folder without one for a model.
func (j *job) assemble(ctx context.Context, rows [][]int32) error {
	stage, err := j.work.stage()
	if err != nil {
		return err
	}
	s := settings{
		Method: "exl3", Version: layoutVersion, Bits: math.Round(100*j.meanBits) / 100, HeadBits: j.HeadBits,
		Calibration: map[string]int{"rows": len(rows), "cols": len(rows[0])}, OutScales: "always", Codebook: exl3.Mul1.String(),
	}
	if j.Model.MTP != nil {
		s.MTPBits = mtpBits
	}
	storage, err := j.writeTensors(ctx, stage)
	if err != nil {
		return err
	}
	if err := j.writeSmallFiles(stage, s, storage); err != nil {
		return err
	}
	if err := j.source.Verify(ctx); err != nil {
		return err
	}
	entries, err := os.ReadDir(stage)
	if err != nil {
		return err
	}
	var names []string
	for _, e := range entries {
		if e.Name() != hf.ConfigFile {
			names = append(names, e.Name())
		}
	}
	for _, name := range append(names, hf.ConfigFile) {
		if err := os.Rename(filepath.Join(stage, name), filepath.Join(j.Out, name)); err != nil {
			return err
		}
	}
	return os.RemoveAll(j.work.dir)
}

func module(tensor string) string { return tensor[:max(strings.LastIndexByte(tensor, '.'), 0)] }

// writeTensors writes the quantized parts together with the source's remaining tensors.
func (j *job) writeTensors(ctx context.Context, dir string) (map[string]*storedModule, error) {
	tensors := maps.Clone(j.weights.Tensors())
	head := j.Model.Head.Name + ".weight"
	if !j.weights.HasHead() {
		tensors[head] = tensors[j.Model.Embedding.Name+".weight"]
	}
	maps.DeleteFunc(tensors, func(name string, t hf.Tensor) bool { return j.bits[module(name)] > 0 || !checkpoint.IsFloat(t.DType) })
	for _, p := range j.parts() {
		saved, err := j.work.open(p.name)
		if err != nil {
			return nil, err
		}
		defer saved.Close()
		maps.Copy(tensors, saved.Tensors)
	}
	out, storage := &checkpoint.Writer{Dir: dir}, map[string]*storedModule{}
	defer out.Discard()
	types := plainTypes(j.Model)
	for _, source := range slices.Sorted(maps.Keys(tensors)) {
		name := storedName(j.Model, source)
		stored, err := copyTensor(out, name, tensors[source], storedType(tensors[source], types[source]))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		m := storage[module(name)]
		if m == nil {
			m = &storedModule{Tensors: map[string]storedTensor{}, Bits: j.bits[module(source)]}
			storage[module(name)] = m
		}
		if m.Tensors[name] = stored; m.Bits > 0 {
			m.Format, m.Multiplier = "exl3", exl3.Mul1.Multiplier()
		}
	}
	return storage, out.Close()
}

func copyTensor(out *checkpoint.Writer, name string, t hf.Tensor, dtype string) (storedTensor, error) {
	size := t.Data.Size() / int64(hf.ElementBytes[t.DType]) * int64(hf.ElementBytes[dtype])
	var data io.Reader = io.NewSectionReader(t.Data, 0, t.Data.Size())
	if dtype != t.DType {
		converted := convert(t, dtype)
		defer converted.Close()
		data = converted
	}
	return storedTensor{append([]int{}, t.Shape...), size, torchTypes[dtype]}, out.Add(name, dtype, t.Shape, data)
}

func (j *job) writeSmallFiles(dir string, s settings, storage map[string]*storedModule) error {
	if err := j.CopySmallFiles(dir, otherFiles...); err != nil {
		return err
	}
	var config map[string]json.RawMessage
	if err := j.DecodeConfig(&config); err != nil {
		return err
	}
	if j.Quantization != "" {
		s.Original = config["quantization_config"]
	}
	config["quantization_config"], _ = json.Marshal(s)
	// The head is stored apart, and some programs trust this key over the tensors.
	if _, ok := config["tie_word_embeddings"]; ok {
		config["tie_word_embeddings"] = json.RawMessage("false")
	}
	s.Storage = storage
	return cmp.Or(writeJSON(filepath.Join(dir, "quantization_config.json"), s), writeJSON(filepath.Join(dir, hf.ConfigFile), config))
}
