package picture

import (
	"bytes"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// restarted lists the paths of JPEGs with restart markers. Each has a PNG of the pixels that Pillow reads in it.
func restarted(t testing.TB) map[string][]byte {
	paths, err := filepath.Glob("testdata/*.jpg")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	files := map[string][]byte{}
	for _, path := range paths {
		files[path], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return files
}

func TestRestartMarkersAtEverySubsampling(t *testing.T) {
	for path, file := range restarted(t) {
		t.Run(path, func(t *testing.T) {
			reference, err := os.ReadFile(strings.TrimSuffix(path, "jpg") + "png")
			require.NoError(t, err)
			want, err := Decode(reference)
			require.NoError(t, err)
			got, err := Decode(file)
			require.NoError(t, err)
			require.Equal(t, want.Size, got.Size)
			// Pillow interpolates the chroma, and Go repeats it.
			require.InDeltaSlice(t, want.RGB, got.RGB, 4)
		})
	}
}

func TestAJPEGThatIsCutShortIsRefused(t *testing.T) {
	file := restarted(t)["testdata/420.jpg"]
	for length := range len(file) {
		_, err := Decode(file[:length])
		require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind, length)
	}
}

func TestTooManyScans(t *testing.T) {
	file := encode(t, imaging.JPEG, 3, 2, color.White)
	start, end := bytes.Index(file, []byte{0xff, markScan}), len(file)-2
	_, err := Decode(slices.Concat(file[:start], bytes.Repeat(file[start:end], maxScans+1), file[end:]))
	require.ErrorContains(t, err, "over 100 scans")
}

// FuzzRestarts bypasses Decode, which would hide a panic.
func FuzzRestarts(f *testing.F) {
	for _, file := range restarted(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if !bytes.HasPrefix(file, []byte(jpegStart)) || checkHeader(file) != nil {
			return
		}
		if rewritten, err := withoutMiscountedRestarts(file); err == nil {
			require.NoError(t, checkHeader(rewritten))
		}
	})
}
