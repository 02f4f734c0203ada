package graphhook

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
)

func TestCThreadsAreKeptUntilTheyEnd(t *testing.T) {
	var (
		create      func(thread *uintptr, attributes, start, argument uintptr) int32
		join        func(thread uintptr, result *uintptr) int32
		getSpecific func(key uint32) uintptr
	)
	purego.RegisterLibFunc(&create, purego.RTLD_DEFAULT, "pthread_create")
	purego.RegisterLibFunc(&join, purego.RTLD_DEFAULT, "pthread_join")
	purego.RegisterLibFunc(&getSpecific, purego.RTLD_DEFAULT, "pthread_getspecific")
	keepThreads()
	// The runtime has a goroutine for each C thread that it holds.
	goroutines := make(chan string, 1)
	start := purego.NewCallback(func(uintptr) uintptr {
		goroutines <- string(bytes.Fields(debug.Stack())[1])
		return getSpecific(threadKey)
	})
	seen := map[string]bool{}
	for i := range 100 {
		var thread, kept uintptr
		require.Zero(t, create(&thread, 0, start, 0))
		seen[<-goroutines] = true
		require.Zero(t, join(thread, &kept))
		require.NotZero(t, kept)
		if i%25 == 0 {
			runtime.GC()
		}
	}
	require.Less(t, len(seen), 10, "a thread that has ended is given back")
}
