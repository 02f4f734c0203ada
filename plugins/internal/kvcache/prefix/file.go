package prefix

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
)

// The format is in docs/internals/prompt-cache.md. Any change to it takes a new version.
const (
	magic   = "TACHO-KV"
	version = 1
	// chunkBytes is how much is read or written at a time. That much is still in the processor's cache for its
	// checksum.
	chunkBytes = 256 << 10
	// maxTokens bounds the memory that a damaged token count can make readHeader allocate.
	maxTokens = 1 << 24
)

var (
	errDamaged = errors.New("it is damaged, or of another version")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian
)

type fixedHeader struct {
	Magic                 [len(magic)]byte
	Version               uint32
	Key                   Key
	Prompt, Tokens, Tiles uint32
	StateBytes            int64
}

type storedTile struct {
	Start, End uint32
	Digest     [32]byte
}

func (h fixedHeader) size() int64 {
	return int64(binary.Size(h)) + 4*int64(h.Tokens) + int64(binary.Size(storedTile{}))*int64(h.Tiles) + crc32.Size
}

func encodeHeader(p Prefix, stateBytes int64) []byte {
	var b bytes.Buffer // Its writes cannot fail.
	_ = binary.Write(&b, order, fixedHeader{
		[len(magic)]byte([]byte(magic)), version, p.Key, uint32(p.Prompt), uint32(len(p.Tokens)), uint32(len(p.Tiles)), stateBytes,
	})
	_ = binary.Write(&b, order, p.Tokens)
	for _, t := range p.Tiles {
		_ = binary.Write(&b, order, storedTile{uint32(t.Start), uint32(t.End), t.Digest})
	}
	return order.AppendUint32(b.Bytes(), crc32.Checksum(b.Bytes(), castagnoli))
}

// readHeader also checks that the file is as long as its header says.
func readHeader(path string, fileBytes int64) (p Prefix, stateBytes int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return p, 0, err
	}
	defer f.Close()
	sum := crc32.New(castagnoli)
	r := io.TeeReader(f, sum)
	var h fixedHeader
	if binary.Read(r, order, &h) != nil || string(h.Magic[:]) != magic || h.Version != version ||
		h.Tokens > maxTokens || h.Tiles > h.Tokens || h.StateBytes <= 0 || h.StateBytes != fileBytes-h.size()-crc32.Size {
		return p, 0, errDamaged
	}
	p = Prefix{Key: h.Key, Prompt: int(h.Prompt), Content: Content{Tokens: make([]int32, h.Tokens)}}
	tiles := make([]storedTile, h.Tiles)
	if binary.Read(r, order, p.Tokens) != nil || binary.Read(r, order, tiles) != nil || !checksumMatches(f, sum.Sum(nil)) {
		return p, 0, errDamaged
	}
	for _, t := range tiles {
		p.Tiles = append(p.Tiles, Tile{int(t.Start), int(t.End), t.Digest})
	}
	return p, h.StateBytes, nil
}

// checksumMatches reads a stored checksum, and compares it with sum, which is big-endian as a hash returns it.
func checksumMatches(r io.Reader, sum []byte) bool {
	var stored uint32
	return binary.Read(r, order, &stored) == nil && stored == binary.BigEndian.Uint32(sum)
}

// readState fills state from a file, which must have that header.
func readState(ctx context.Context, path string, header, state []byte) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	found, sum := make([]byte, len(header)), crc32.New(castagnoli)
	if _, err := io.ReadFull(f, found); err != nil || !bytes.Equal(found, header) {
		return errDamaged
	}
	for part := range slices.Chunk(state, chunkBytes) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, err := io.ReadFull(io.TeeReader(f, sum), part); err != nil {
			return errDamaged
		}
	}
	if !checksumMatches(f, sum.Sum(nil)) {
		return errDamaged
	}
	return nil
}

// writeFile does not sync, since a file that a power cut damages fails its checksum.
func writeFile(ctx context.Context, path string, header, state []byte) (err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if _, err := f.Write(header); err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	for part := range slices.Chunk(state, chunkBytes) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, err := io.MultiWriter(sum, f).Write(part); err != nil {
			return err
		}
	}
	return binary.Write(f, order, sum.Sum32())
}
