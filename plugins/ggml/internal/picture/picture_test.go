package picture

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"image"
	"image/color"
	"slices"
	"testing"

	"github.com/disintegration/imaging"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var red = color.NRGBA{R: 255, A: 255}

func encode(t *testing.T, format imaging.Format, width, height int, fill color.Color) []byte {
	var file bytes.Buffer
	require.NoError(t, imaging.Encode(&file, imaging.New(width, height, fill), format))
	return file.Bytes()
}

// samples are red, and 3 × 2 pixels.
func samples(t *testing.T) [][]byte {
	webp, err := base64.StdEncoding.DecodeString("UklGRhwAAABXRUJQVlA4TA8AAAAvAkAAAAcQ/Y/+ByKi/wEA")
	require.NoError(t, err)
	files := [][]byte{webp}
	for _, format := range []imaging.Format{imaging.PNG, imaging.JPEG, imaging.GIF, imaging.BMP} {
		files = append(files, encode(t, format, 3, 2, red))
	}
	return files
}

func TestFormats(t *testing.T) {
	for _, file := range samples(t) {
		p, err := Decode(file)
		require.NoError(t, err)
		require.Equal(t, image.Pt(3, 2), p.Size)
		require.InDeltaSlice(t, slices.Repeat([]byte{255, 0, 0}, 6), p.RGB, 2)
	}
}

func TestTransparencyShowsWhite(t *testing.T) {
	p, err := Decode(encode(t, imaging.PNG, 2, 1, color.NRGBA{R: 255, A: 55}))
	require.NoError(t, err)
	require.Equal(t, []byte{255, 200, 200, 255, 200, 200}, p.RGB)
}

func TestAPhotoIsTurnedUpright(t *testing.T) {
	// An EXIF segment with one tag: orientation 6, a quarter turn.
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	p, err := Decode(slices.Insert(encode(t, imaging.JPEG, 3, 2, red), 2, []byte(exif)...))
	require.NoError(t, err)
	require.Equal(t, image.Pt(2, 3), p.Size)
}

func TestRefusals(t *testing.T) {
	claiming := func(width, height uint32) []byte {
		file := encode(t, imaging.BMP, 1, 1, red)
		binary.LittleEndian.PutUint32(file[18:], width)
		binary.LittleEndian.PutUint32(file[22:], height)
		return file
	}
	for _, c := range []struct {
		file    []byte
		message string
	}{
		{nil, "not a PNG"},
		{[]byte("<svg/>"), "not a PNG"},
		{encode(t, imaging.TIFF, 1, 1, red), "not a PNG"},
		{encode(t, imaging.PNG, 9, 9, red)[:50], "cannot be decoded"},
		{claiming(0, 0), "no pixels"},
		{claiming(8000, 8000), "too large: 8000 × 8000"},
		{claiming(1, 101), "too narrow"},
	} {
		_, err := Decode(c.file)
		require.ErrorContains(t, err, c.message)
		require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
	}
}

func TestDamageAtAnyByte(t *testing.T) {
	for _, file := range samples(t) {
		for i := range file {
			flipped := slices.Clone(file)
			flipped[i] ^= 0x41
			for _, damaged := range [][]byte{file[:i], flipped} {
				if p, err := Decode(damaged); err == nil {
					require.Len(t, p.RGB, 3*p.Size.X*p.Size.Y)
				} else {
					require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
				}
			}
		}
	}
}
