// Package fuzztest holds what the fuzz targets of model files share. Start at [JSON].
package fuzztest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

var oddValues = strings.Fields(`null true false 0 1 2 3 -1 0.5 4294967297 2147483647 1e39 1e-60 "" "a" "\u0000" "../a" [] [null] [-1,0] {} {"":0}`)

// JSON fuzzes valid documents by replacing one value with any text, which gets past a decoder far more often than
// changing random bytes. The value may be the whole document. check gets the index of the document, and its changed
// text.
func JSON(f *testing.F, documents []string, check func(t *testing.T, which int, changed string)) {
	const seeds = 100
	all := make([][]gjson.Result, len(documents))
	for i, document := range documents {
		all[i] = places(gjson.Parse(document))
		f.Add(uint8(i), uint16(0), document)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range seeds {
		f.Add(uint8(i%len(documents)), uint16(random.Uint32()), oddValues[random.IntN(len(oddValues))])
	}
	f.Fuzz(func(t *testing.T, pick uint8, place uint16, value string) {
		defer BoundMemory(t)()
		which := int(pick) % len(documents)
		document, old := documents[which], all[which][int(place)%len(all[which])]
		check(t, which, document[:old.Index]+value+document[old.Index+len(old.Raw):])
	})
}

// places lists a value and those inside it. Of a long table it takes only the first entries.
func places(value gjson.Result) []gjson.Result {
	found := []gjson.Result{value}
	if value.Type != gjson.JSON {
		return found
	}
	var children []gjson.Result
	for _, child := range value.ForEach {
		children = append(children, child)
	}
	if len(children) > 64 {
		children = children[:3]
	}
	for _, child := range children {
		found = append(found, places(child)...)
	}
	return found
}

// BoundMemory returns a function to defer. It fails the test if far more was allocated meanwhile than a small file can
// need.
func BoundMemory(t *testing.T) func() {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	return func() { require.Less(t, allocated()-before, uint64(128<<20), "bytes allocated") }
}

// Refused reports whether err is set. It requires err to be Invalid or Unsupported, and to begin with a path in dir.
func Refused(t *testing.T, err error, dir string) bool {
	t.Helper()
	if err != nil {
		require.Contains(t, []sdk.ErrorKind{sdk.Invalid, sdk.Unsupported}, sdk.AsError(err).Kind, err)
		require.True(t, strings.HasPrefix(err.Error(), dir), err)
	}
	return err != nil
}

// Put replaces a file. It makes a new one, since ext4 syncs a file that is written over.
func Put(t testing.TB, dir, name, content string) {
	path := filepath.Join(dir, name)
	require.NoError(t, os.RemoveAll(path))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}
