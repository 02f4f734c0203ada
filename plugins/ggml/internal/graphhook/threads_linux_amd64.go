package graphhook

import (
	"sync"
	_ "unsafe" // For go:linkname.

	"github.com/ebitengine/purego"
)

// The runtime calls the first, a C function, when it has adopted a thread. It keeps the thread only if the second is set.
var (
	//go:linkname runtimeBind _cgo_bindm
	runtimeBind uintptr
	//go:linkname runtimeKeyCreated _cgo_pthread_key_created
	runtimeKeyCreated *uintptr
)

var (
	// bindC and unbindC are in the assembly, which reads the others.
	bindC, unbindC, setSpecific uintptr
	threadKey                   uint32
)

// keepThreads has Go's runtime keep each C thread that enters it until that thread ends, as it does for a function
// that cgo exports. purego leaves this out, and each of ggml's threads would make seven system calls at every node.
var keepThreads = sync.OnceFunc(func() {
	var createKey func(key *uint32, destructor uintptr) int32
	purego.RegisterLibFunc(&createKey, purego.RTLD_DEFAULT, "pthread_key_create")
	setSpecific, _ = purego.Dlsym(purego.RTLD_DEFAULT, "pthread_setspecific")
	if setSpecific != 0 && createKey(&threadKey, unbindC) == 0 {
		runtimeBind, *runtimeKeyCreated = bindC, 1
	}
})
