package abi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/mtmd"
	"github.com/jupiterrider/ffi"
)

// checkStructs checks the layouts from the structs that libllama returns. It never passes one in, which would be unsafe.
func checkStructs(lib library) error {
	context, err := lib.returned("llama_context_default_params")
	if err != nil {
		return err
	}
	if lacksCPUShare = len(context) == int(unsafe.Sizeof(llama.ContextParams{})-cpuShareBytes); lacksCPUShare {
		context = slices.Insert(context, int(cpuShareAt), make([]byte, cpuShareBytes)...)
	}
	return cmp.Or(
		checkFields[llama.ContextParams]("llama_context_params", context),
		checkDefaults[llama.ModelParams](lib, "llama_model_default_params", "llama_model_params"),
		checkDefaults[llama.ModelQuantizeParams](lib, "llama_model_quantize_default_params", "llama_model_quantize_params"),
		checkBatch(lib),
	)
}

func checkDefaults[T any](lib library, function, name string) error {
	data, err := lib.returned(function)
	if err == nil {
		err = checkFields[T](name, data)
	}
	return err
}

func checkBatch(lib library) error {
	tokens, count := uint64(0x7ac0), uint64(7) // The function only stores them.
	data, err := lib.returned("llama_batch_get_one", tokens, count)
	if err != nil {
		return err
	}
	if !take(data, unsafe.Offsetof(llama.BatchData{}.Token), tokens) || !take(data, unsafe.Offsetof(llama.BatchData{}.NTokens), int32(count)) {
		return errors.New("its llama_batch is laid out differently")
	}
	return checkFields[llama.BatchData]("llama_batch", data)
}

func checkMtmdParams(lib library) error {
	data, err := lib.returned("mtmd_context_params_default")
	if err != nil {
		return err
	}
	var marker func() uintptr
	if err := lib.bind(map[string]any{"mtmd_default_marker": &marker}); err != nil {
		return err
	}
	take(data, unsafe.Offsetof(mtmd.ContextParamsType{}.MediaMarker), marker())
	return checkFields[mtmd.ContextParamsType]("mtmd_context_params", data)
}

// take clears the field at an offset if it holds that value, and reports whether it did.
func take[T comparable](data []byte, offset uintptr, want T) bool {
	if int(offset+unsafe.Sizeof(want)) > len(data) || *(*T)(unsafe.Pointer(&data[offset])) != want {
		return false
	}
	clear(data[offset:][:unsafe.Sizeof(want)])
	return true
}

// returned calls a function that returns a struct, and returns the struct's bytes. The caller supplies the memory for
// such a result, so the struct's size is how much the function writes.
func (l library) returned(function string, args ...uint64) ([]byte, error) {
	const room, word, unwritten = 512, 8, 0xa5a5a5a5a5a5a5a5
	result := ffi.NewType(slices.Repeat([]*ffi.Type{&ffi.TypeUint64}, room)...)
	call, err := ffi.Lib{Addr: l.handle}.Prep(function, &result, slices.Repeat([]*ffi.Type{&ffi.TypeUint64}, len(args))...)
	if err != nil {
		return nil, err
	}
	var pointers []any
	for i := range args {
		pointers = append(pointers, &args[i])
	}
	words := slices.Repeat([]uint64{unwritten}, room)
	call.Call(unsafe.Pointer(&words[0]), pointers...)
	end := room
	for end > 0 && words[end-1] == unwritten {
		end--
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), end*word), nil
}

// checkFields checks a struct of default values against T. Defaults change between versions, so it only requires a
// plausible value in each field. A field that has shifted onto its neighbour fails that.
func checkFields[T any](name string, data []byte) error {
	layout := reflect.TypeFor[T]()
	if len(data) != int(layout.Size()) {
		return fmt.Errorf("its %s has %d bytes in place of %d", name, len(data), layout.Size())
	}
	for field := range layout.Fields() {
		if !plausible(field, unsafe.Pointer(&data[field.Offset])) {
			return fmt.Errorf("its %s is laid out differently, at %s", name, field.Name)
		}
	}
	return nil
}

// Neighbouring fields of the same type are told apart by values that some of them never have.
var (
	offByDefault  = []string{"Embeddings", "VocabOnly", "NoAlloc", "OnlyCopy", "Pure", "DryRun"}
	neverNegative = []string{"CtxType", "SplitMode", "LazyMode", "Ftype"}
)

func plausible(field reflect.StructField, value unsafe.Pointer) bool {
	const largest = 1 << 24
	switch field.Type.Kind() {
	case reflect.Bool, reflect.Uint8:
		flag := *(*uint8)(value)
		return flag == 0 || flag == 1 && !slices.Contains(offByDefault, field.Name)
	case reflect.Uint32:
		return *(*uint32)(value) <= largest
	case reflect.Int32:
		n := *(*int32)(value)
		return n >= 0 && n <= largest || n == -1 && !slices.Contains(neverNegative, field.Name)
	case reflect.Float32:
		size := math.Abs(float64(*(*float32)(value)))
		return size == 0 || size > 1e-12 && size < 1e12
	case reflect.Pointer, reflect.Uintptr:
		return *(*uintptr)(value) == 0
	}
	return true
}

// checkEnums covers the values that the library can name.
func checkEnums() error {
	for _, e := range []struct{ enum, got, want string }{
		{"ggml_type", llama.GGMLTypeName(llama.GGMLTypeF32), "f32"},
		{"ggml_type", llama.GGMLTypeName(llama.GGMLTypeF16), "f16"},
		{"ggml_type", llama.GGMLTypeName(llama.GGMLTypeQ4_0), "q4_0"},
		{"ggml_type", llama.GGMLTypeName(llama.GGMLTypeQ8_0), "q8_0"},
		{"llama_ftype", llama.FtypeName(llama.FtypeMostlyQ4_0), "Q4_0"},
		{"llama_ftype", llama.FtypeName(llama.FtypeMostlyQ8_0), "Q8_0"},
		{"llama_flash_attn_type", llama.FlashAttnTypeName(llama.FlashAttentionTypeDisabled), "disabled"},
		{"llama_flash_attn_type", llama.FlashAttnTypeName(llama.FlashAttentionTypeEnabled), "enabled"},
		{"llama_load_mode", llama.LoadModeName(llama.LoadModeNone), "none"},
		{"llama_load_mode", llama.LoadModeName(llama.LoadModeMmapMlock), "mmap+mlock"},
	} {
		if e.got != e.want {
			return fmt.Errorf("its %s has %q in place of %q", e.enum, e.got, e.want)
		}
	}
	return nil
}
