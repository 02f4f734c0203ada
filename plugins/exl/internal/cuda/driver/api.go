// Package driver binds the part of NVIDIA's CUDA driver API that exl needs, without cgo. It loads libcuda when the
// first device is opened. Start at [Open] and [Device.Do].
package driver

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/sdk"
)

// Pointer is an address on the device.
type Pointer uint64

// Plus returns the address that is the given number of bytes after p.
func (p Pointer) Plus(bytes int) Pointer { return p + Pointer(bytes) }

type (
	result int32
	handle uintptr
)

type launchConfig struct {
	gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes uint32

	hStream  handle
	attrs    *launchAttribute
	numAttrs uint32
}

type launchAttribute struct {
	id    uint32
	value [8]uint64
}

// api has a field for each function of the driver, named without the prefix "cu". A test checks them against cuda.h.
//
//nolint:revive // The suffixes are NVIDIA's.
var api struct {
	DriverGetVersion func(version *int32) result
	GetErrorName     func(r result, name **byte) result
	GetErrorString   func(r result, text **byte) result
	Init             func(flags uint32) result

	DeviceGetCount             func(count *int32) result
	DeviceGet                  func(device *int32, ordinal int32) result
	DeviceGetName              func(name *byte, size, device int32) result
	DeviceGetAttribute         func(value *int32, attribute, device int32) result
	DeviceTotalMem_v2          func(bytes *uint64, device int32) result
	DevicePrimaryCtxRetain     func(context *handle, device int32) result
	DevicePrimaryCtxRelease_v2 func(device int32) result
	CtxSetCurrent              func(context handle) result

	MemGetInfo_v2      func(free, total *uint64) result
	MemAlloc_v2        func(at *Pointer, size uint64) result
	MemFree_v2         func(at Pointer) result
	MemAllocHost_v2    func(at *unsafe.Pointer, size uint64) result
	MemFreeHost        func(at unsafe.Pointer) result
	MemcpyHtoDAsync_v2 func(to Pointer, from unsafe.Pointer, size uint64, stream handle) result
	MemcpyDtoHAsync_v2 func(to unsafe.Pointer, from Pointer, size uint64, stream handle) result
	MemcpyDtoDAsync_v2 func(to, from Pointer, size uint64, stream handle) result
	MemsetD8Async      func(to Pointer, value uint8, size uint64, stream handle) result

	StreamCreate      func(stream *handle, flags uint32) result
	StreamDestroy_v2  func(stream handle) result
	StreamSynchronize func(stream handle) result

	ModuleLoadData    func(module *handle, image unsafe.Pointer) result
	ModuleUnload      func(module handle) result
	ModuleGetFunction func(function *handle, module handle, name *byte) result
	LaunchKernelEx    func(config *launchConfig, function handle, parameters, extra *unsafe.Pointer) result

	StreamBeginCapture_v2     func(stream handle, mode int32) result
	StreamEndCapture          func(stream handle, graph *handle) result
	GraphInstantiateWithFlags func(executable *handle, graph handle, flags uint64) result
	GraphLaunch               func(executable, stream handle) result
	GraphDestroy              func(graph handle) result
	GraphExecDestroy          func(executable handle) result
}

const (
	success     result = 0
	outOfMemory result = 2

	attributeProcessors = 16
	attributeMajor      = 75
	attributeMinor      = 76

	streamNonBlocking  = 1
	captureThreadLocal = 1
	launchOverlapping  = 6
)

// library is the name that every driver for Linux installs.
const library = "libcuda.so.1"

var loadLibrary = sync.OnceValue(func() error {
	runtime.LockOSThread() // dlerror's message is thread-local.
	defer runtime.UnlockOSThread()
	opened, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return sdk.Errorf(sdk.Unsupported, "no NVIDIA driver is installed: %v", err)
	}
	for field, function := range reflect.ValueOf(&api).Elem().Fields() {
		address, err := purego.Dlsym(opened, "cu"+field.Name)
		if err != nil {
			return sdk.Errorf(sdk.Unsupported, "the NVIDIA driver is too old, as it lacks cu%s: %s", field.Name, neededDriver)
		}
		purego.RegisterFunc(function.Addr().Interface(), address)
	}
	return nil
})

func (r result) String() string {
	var name, text *byte
	if api.GetErrorName(r, &name) != success || api.GetErrorString(r, &text) != success {
		return fmt.Sprintf("CUDA error %d", int32(r))
	}
	return fmt.Sprintf("%s (%s)", unix.BytePtrToString(text), unix.BytePtrToString(name))
}
