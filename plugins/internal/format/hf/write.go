package hf

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// ElementBytes has the types that a [Writer] takes.
var ElementBytes = map[string]int{"BF16": 2, "F16": 2, "F32": 4, "I16": 2, "I32": 4, "U8": 1}

// Writer writes tensors to model.safetensors or, if they need several shards, to those and an index.
// It holds none in memory. After a fault it does nothing more, and Close reports the fault.
type Writer struct {
	// Dir must exist, and hold no weights.
	Dir string
	// ShardBytes is the most data in a shard, but for a single larger tensor. Zero means 8 GiB.
	ShardBytes int64
	// Unaligned starts the data at an odd offset, as the unpadded headers of exllamav3 may.
	Unaligned bool

	err     error
	shardOf map[string]int
	shards  int // finished
	total   int64

	// A shard's header precedes its data but is known only afterwards, so the data is first written to spool.
	header map[string]any
	spool  *os.File
	size   int64
}

// Add copies a tensor's little-endian elements from data. It returns the first fault so far.
func (w *Writer) Add(name, dtype string, shape []int, data io.Reader) error {
	if w.err == nil {
		if err := w.add(name, dtype, shape, data); err != nil {
			w.err = fmt.Errorf("%s: writing tensor %s: %w", w.Dir, name, err)
		}
	}
	return w.err
}

// Err is the first fault so far.
func (w *Writer) Err() error { return w.err }

// AddFloats is Add for values that are rounded to "BF16", "F16" or "F32".
func (w *Writer) AddFloats(name, dtype string, shape []int, values []float32) error {
	return w.Add(name, dtype, shape, bytes.NewReader(EncodeFloats(dtype, values)))
}

func (w *Writer) add(name, dtype string, shape []int, data io.Reader) (err error) {
	size := int64(ElementBytes[dtype])
	if size == 0 {
		return fmt.Errorf("unknown type %s", dtype)
	}
	for _, n := range shape {
		size *= int64(n)
	}
	if _, ok := w.shardOf[name]; ok {
		return errors.New("it is already written")
	}
	if w.spool != nil && w.size+size > cmp.Or(w.ShardBytes, 8<<30) {
		if err := w.finishShard(); err != nil {
			return err
		}
	}
	if w.spool == nil {
		if w.spool, err = os.CreateTemp(w.Dir, ".spool"); err != nil {
			return err
		}
		w.header, w.size = map[string]any{"__metadata__": map[string]string{"format": "pt"}}, 0
	}
	if _, err := io.CopyN(w.spool, data, size); err != nil {
		return err
	}
	if w.shardOf == nil {
		w.shardOf = map[string]int{}
	}
	w.shardOf[name] = w.shards
	w.header[name] = map[string]any{
		"dtype": dtype, "shape": append([]int{}, shape...), "data_offsets": []int64{w.size, w.size + size},
	}
	w.size, w.total = w.size+size, w.total+size
	return nil
}

func (w *Writer) finishShard() error {
	defer w.dropSpool()
	header, err := json.Marshal(w.header)
	if err != nil {
		return err
	}
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}
	if w.Unaligned {
		header = append(header, ' ')
	}
	if _, err := w.spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	shard, err := os.Create(w.partial(w.shards))
	if err != nil {
		return err
	}
	w.shards++
	if _, err = shard.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err == nil {
		_, err = io.Copy(shard, w.spool)
	}
	return cmp.Or(err, shard.Sync(), shard.Close())
}

func (w *Writer) dropSpool() {
	if w.spool != nil {
		w.spool.Close()
		os.Remove(w.spool.Name())
		w.spool = nil
	}
}

// partial returns a shard's temporary path. It gets its real name once the number of shards is known, so unfinished
// work never looks like a model.
func (w *Writer) partial(shard int) string {
	return filepath.Join(w.Dir, fmt.Sprintf(".shard-%d.partial", shard))
}

// Close finishes the checkpoint, or after a fault removes what was written.
func (w *Writer) Close() error {
	defer w.Discard()
	if w.err == nil && w.spool != nil {
		w.err = w.finishShard()
	}
	if w.err != nil {
		return w.err
	}
	if w.shards == 1 {
		return os.Rename(w.partial(0), filepath.Join(w.Dir, WeightsFile))
	}
	name := func(shard int) string { return fmt.Sprintf("model-%05d-of-%05d.safetensors", shard+1, w.shards) }
	for shard := range w.shards {
		if err := os.Rename(w.partial(shard), filepath.Join(w.Dir, name(shard))); err != nil {
			return err
		}
	}
	files := map[string]string{}
	for tensor, shard := range w.shardOf {
		files[tensor] = name(shard)
	}
	index, err := json.MarshalIndent(map[string]any{"metadata": map[string]int64{"total_size": w.total}, "weight_map": files}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.Dir, IndexFile), index, 0o644)
}

// Discard removes unfinished work. After Close there is none, so it can be deferred.
func (w *Writer) Discard() {
	w.dropSpool()
	for shard := range w.shards {
		os.Remove(w.partial(shard))
	}
}
