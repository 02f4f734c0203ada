package graphhook

import (
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/loader"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

// fakeBackend is a ggml_backend_reg with one ggml_backend_device, as words.
var fakeBackend struct {
	name     [2]byte
	registry [6]uintptr
	device   [32]uintptr
}

// addAccelerator registers a device like BLAS's. It cannot be started, so a context that would use it fails.
func addAccelerator(t *testing.T) {
	a := &fakeBackend
	constant := func(result uintptr) uintptr { return purego.NewCallback(func() uintptr { return result }) }
	name, none, registry := constant(uintptr(unsafe.Pointer(&a.name))), constant(0), uintptr(unsafe.Pointer(&a.registry))
	a.registry = [6]uintptr{1: name, constant(1), constant(uintptr(unsafe.Pointer(&a.device)))}
	// The device's registry follows its functions, whose number depends on the version.
	for i := range a.device {
		a.device[i] = registry
	}
	copy(a.device[:], []uintptr{name, name, none, constant(uintptr(llama.GGMLBackendDeviceTypeACCEL)), none, none})
	library, err := purego.Dlopen(loader.GetLibraryFilename(llama.LibPath(), "ggml"), purego.RTLD_NOW)
	require.NoError(t, err)
	var register func(uintptr)
	purego.RegisterLibFunc(&register, library, "ggml_backend_register")
	register(registry)
	require.NotZero(t, accelerator())
}

func TestAHookedContextHasNoAccelerator(t *testing.T) {
	requireHook(t)
	model := testmodel.Load(t, testmodel.Llama(t))
	logits := func() []float32 { return newTwoSequences(t, model, func(*llama.ContextParams) {}).add(40) }
	want := logits()
	addAccelerator(t)
	require.Equal(t, want, logits())
}
