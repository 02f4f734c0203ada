package gguf

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
)

// alignment is GGUF's default, for the data section and for each tensor in it.
const alignment = 32

// Metadata maps keys to numbers of a fixed size, booleans, strings, or slices of one of them.
type Metadata map[string]any

// Tensor is a tensor to be written.
type Tensor struct {
	Name string
	Type TensorType
	// Shape has the outermost dimension first, as in PyTorch. GGUF stores it reversed.
	Shape []int
	// Data writes the little-endian elements.
	Data func(io.Writer) error
}

// Info returns the tensor's header entry, without an offset.
func (t Tensor) Info() TensorInfo {
	info := TensorInfo{Name: t.Name, Type: t.Type}
	for _, n := range slices.Backward(t.Shape) {
		info.Shape = append(info.Shape, uint64(n))
	}
	return info
}

// Floats returns an F32 tensor of values held in memory.
func Floats(name string, values []float32, shape ...int) Tensor {
	return Tensor{Name: name, Type: TensorTypeF32, Shape: shape, Data: func(w io.Writer) error {
		return binary.Write(w, binary.LittleEndian, values)
	}}
}

// Write writes a whole file. The same input gives the same bytes.
func Write(w io.Writer, meta Metadata, tensors []Tensor) error {
	e := &encoder{w: bufio.NewWriterSize(w, 1<<20)}
	e.put([]byte("GGUF"), uint32(3), uint64(len(tensors)), uint64(len(meta)))
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		e.put(key)
		if !e.value(meta[key]) {
			return fmt.Errorf("key %s: cannot write a %T", key, meta[key])
		}
	}

	sizes := make([]int64, len(tensors))
	var offset int64
	for i, t := range tensors {
		info := t.Info()
		e.put(t.Name, uint32(len(info.Shape)), info.Shape, uint32(t.Type), offset)
		sizes[i] = info.NumBytes()
		offset += sizes[i] + padding(sizes[i])
	}
	e.align()

	for i, t := range tensors {
		start := e.written
		if err := t.Data(e); err != nil {
			return err
		}
		if n := e.written - start; n != sizes[i] {
			return fmt.Errorf("tensor %s: got %d bytes for a shape that needs %d", t.Name, n, sizes[i])
		}
		e.align()
	}
	return e.w.Flush()
}

func padding(n int64) int64 { return -n & (alignment - 1) }

// typeCodes has GGUF's code for each type of value.
var typeCodes = map[reflect.Kind]uint32{
	reflect.Uint8: 0, reflect.Int8: 1, reflect.Uint16: 2, reflect.Int16: 3, reflect.Uint32: 4, reflect.Int32: 5, reflect.Float32: 6,
	reflect.Bool: 7, reflect.String: 8, reflect.Slice: 9, reflect.Uint64: 10, reflect.Int64: 11, reflect.Float64: 12,
}

type encoder struct {
	w       *bufio.Writer
	written int64
}

func (e *encoder) Write(p []byte) (int, error) {
	n, err := e.w.Write(p)
	e.written += int64(n)
	return n, err
}

// put writes strings and fixed-size values. The bufio.Writer keeps an error for the next checked call.
func (e *encoder) put(values ...any) {
	for _, v := range values {
		if s, ok := v.(string); ok {
			e.put(uint64(len(s)), []byte(s))
		} else {
			_ = binary.Write(e, binary.LittleEndian, v)
		}
	}
}

func (e *encoder) align() { e.put(make([]byte, padding(e.written))) }

// value writes a value after its type's code, and reports whether it knows the type.
func (e *encoder) value(value any) bool {
	v := reflect.ValueOf(value)
	code, known := typeCodes[v.Kind()]
	e.put(code)
	if v.Kind() == reflect.Slice {
		code, known = typeCodes[v.Type().Elem().Kind()]
		e.put(code, uint64(v.Len()))
	}
	if !known {
		return false
	}
	if list, ok := value.([]string); ok {
		for _, s := range list {
			e.put(s)
		}
	} else {
		e.put(value)
	}
	return true
}
