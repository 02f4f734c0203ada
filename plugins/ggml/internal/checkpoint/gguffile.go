package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/gguf"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

// maxEntries bounds the keys and the tensors of one file, far above any real model's.
const maxEntries = 1 << 16

var (
	ggufMagic = []byte("GGUF")
	// splitName is how libllama finds the parts of a split model.
	splitName = regexp.MustCompile(`^(.*)-\d{5}-of-(\d{5})\.gguf$`)
)

// ggufFile is the checked header of a file, or of all the parts of a split model.
type ggufFile struct {
	outline
	keys    map[string]gguf.Value
	tensors int
	// dataBytes is the size of the tensors, and parameters the number of their elements.
	dataBytes, parameters int64
	// classifies says that the tensors include a classification head.
	classifies bool
}

// splitPart returns the path of a split model's nth part, given any part. Another path is returned as it is.
func splitPart(path string, n int) string {
	if m := splitName.FindStringSubmatch(path); m != nil {
		return fmt.Sprintf("%s-%05d-of-%s.gguf", m[1], n, m[2])
	}
	return path
}

// readModel reads a model's first file and any further parts.
func readModel(first string) (*ggufFile, error) {
	model, err := readFile(first)
	if err != nil {
		return nil, err
	}
	parts := model.count("split.count")
	if parts > 1 && !splitName.MatchString(first) {
		return nil, hf.Invalid(first, "one of %d parts, which must be named like NAME-00001-of-%05d.gguf", parts, parts)
	}
	for n := 2; n <= parts; n++ {
		part, err := readFile(splitPart(first, n))
		if err != nil {
			return nil, sdk.Errorf(sdk.AsError(err).Kind, "%v (part %d of %d)", err, n, parts)
		}
		model.tensors += part.tensors
		maps.Copy(model.tensorBytes, part.tensorBytes)
		model.dataBytes += part.dataBytes
		model.parameters += part.parameters
		model.classifies = model.classifies || part.classifies
	}
	if want := model.count("split.tensors.count"); parts > 1 && model.tensors != want {
		return nil, hf.Invalid(first, "the parts do not belong together: they hold %d tensors, not %d", model.tensors, want)
	}
	return model, nil
}

func readFile(path string) (*ggufFile, error) {
	head, err := hf.Peek(path)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(head, ggufMagic) {
		return nil, hf.Invalid(path, "not a GGUF file: it begins with %q", head[:min(len(head), 8)])
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, hf.FileError(path, err)
	}
	f, err := gguf.Open(path)
	if err != nil {
		return nil, headerError(path, err)
	}
	defer f.Close()
	if f.Version != 2 && f.Version != 3 {
		return nil, hf.Unsupported(path, "GGUF version %d; only little-endian versions 2 and 3 load", f.Version)
	}
	if f.NumKeyValues() > maxEntries || f.NumTensors() > maxEntries {
		return nil, headerError(path, fmt.Errorf("it claims %d keys and %d tensors", f.NumKeyValues(), f.NumTensors()))
	}

	file := &ggufFile{keys: map[string]gguf.Value{}, tensors: f.NumTensors(), outline: outline{gguf.Metadata{}, map[string]int64{}}}
	for _, kv := range f.KeyValues() {
		file.keys[kv.Key], file.meta[kv.Key] = kv.Value, kv.Any()
	}
	file.dataBytes = max(0, info.Size()-f.TensorDataOffset())
	if err := f.Err(); err != nil {
		return nil, headerError(path, err)
	}
	var tensors []gguf.TensorInfo
	for _, t := range f.TensorInfos() {
		tensors, file.parameters = append(tensors, t), file.parameters+t.NumValues()
		file.classifies = file.classifies || t.Name == "cls.weight" || t.Name == "cls.output.weight"
		size := max(t.NumBytes(), 0) // negative for a type newer than the reader, which libllama may know
		if size > file.dataBytes || t.Offset > uint64(file.dataBytes-size) {
			return nil, hf.Invalid(path, "truncated: tensor %s runs past the end, at %d bytes", t.Name, info.Size())
		}
	}
	// A tensor's size is the distance to the next one, which also works for types that the reader does not know.
	slices.SortFunc(tensors, func(a, b gguf.TensorInfo) int { return cmp.Compare(b.Offset, a.Offset) })
	end := file.dataBytes
	for _, t := range tensors {
		file.tensorBytes[t.Name], end = end-int64(t.Offset), int64(t.Offset)
	}
	return file, nil
}

func headerError(path string, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return hf.Invalid(path, "truncated inside the GGUF header")
	}
	return hf.Invalid(path, "corrupt GGUF header: %v", err)
}
