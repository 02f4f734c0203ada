package driver

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// The kernels are PTX from CUDA 12.0, for the tensor cores of compute capability 8.0.
const (
	leastVersion = 12000
	leastMajor   = 8
	neededDriver = "exl needs driver 525 (CUDA 12.0) or newer"
)

// Launches overlap from Hopper on, and in graphs from CUDA 12.3 on.
const (
	overlapVersion = 12030
	overlapMajor   = 9
)

// Card is what can be known of a GPU without a context.
type Card struct {
	// Name is the ordinal and the product, such as "cuda:0 (NVIDIA H100)".
	Name string
	// Processors counts the multiprocessors.
	Processors int
	// Bytes is the card's total memory.
	Bytes int64
}

// Device is a GPU with one module of kernels and one stream. A card may be opened several times. All methods except
// Close, Memory and Allocated must be called inside [Device.Do].
type Device struct {
	Card
	// Overlaps says that a launch may start while the one before it still runs.
	Overlaps bool

	mutex                   sync.Mutex
	id                      int32
	context, stream, module handle
	functions               map[string]handle
	memory
	// err is the first failure in the current call of Do.
	err error

	// releasing keeps Close from releasing the context during Memory, which may run concurrently with Do.
	releasing sync.Mutex
	released  bool
}

// Describe returns the card with the given ordinal, or the reason why it cannot be used. It creates no context, so it
// takes no VRAM.
func Describe(ordinal int) (Card, error) {
	d, err := find(ordinal)
	if err != nil {
		return Card{}, err
	}
	return d.Card, nil
}

// Open loads the PTX onto the device of that number.
func Open(ordinal int, ptx string) (*Device, error) {
	d, err := find(ordinal)
	if err != nil {
		return nil, err
	}
	if !d.ok("creating a context", api.DevicePrimaryCtxRetain(&d.context, d.id)) {
		return nil, fmt.Errorf("%s: %w", d.Name, d.err)
	}
	err = d.Do(func() {
		if d.ok("creating a stream", api.StreamCreate(&d.stream, streamNonBlocking)) {
			d.load(ptx)
		}
	})
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func find(ordinal int) (*Device, error) {
	d := &Device{Card: Card{Name: fmt.Sprintf("cuda:%d", ordinal)}, functions: map[string]handle{}}
	d.allocations, d.pinned = map[Pointer]int{}, map[unsafe.Pointer]bool{}
	if err := d.describe(ordinal); err != nil {
		return nil, fmt.Errorf("%s: %w", d.Name, err)
	}
	return d, nil
}

func (d *Device) describe(ordinal int) error {
	if err := loadLibrary(); err != nil {
		return err
	}
	var version, count, major, minor, processors int32
	if api.DriverGetVersion(&version) == success && version < leastVersion {
		return sdk.Errorf(sdk.Unsupported, "the NVIDIA driver is too old, at CUDA %d.%d: %s", version/1000, version%1000/10, neededDriver)
	}
	if r := api.Init(0); r != success {
		return sdk.Errorf(sdk.Unsupported, "the NVIDIA driver cannot start: %v", r)
	}
	if d.ok("counting devices", api.DeviceGetCount(&count)) && ordinal >= int(count) {
		return sdk.Errorf(sdk.Invalid, "there is no such device: the driver has %d, numbered from 0", count)
	}
	var name [256]byte
	var bytes uint64
	if !d.ok("finding the device", api.DeviceGet(&d.id, int32(ordinal))) ||
		!d.ok("reading its name", api.DeviceGetName(&name[0], int32(len(name)), d.id)) ||
		!d.ok("reading its size", api.DeviceTotalMem_v2(&bytes, d.id)) ||
		!d.ok("reading its size", api.DeviceGetAttribute(&processors, attributeProcessors, d.id)) ||
		!d.ok("reading its capability", api.DeviceGetAttribute(&major, attributeMajor, d.id)) ||
		!d.ok("reading its capability", api.DeviceGetAttribute(&minor, attributeMinor, d.id)) {
		return d.err
	}
	d.Card = Card{fmt.Sprintf("%s (%s)", d.Name, unix.ByteSliceToString(name[:])), int(processors), int64(bytes)}
	d.Overlaps = major >= overlapMajor && version >= overlapVersion
	if major < leastMajor {
		return sdk.Errorf(sdk.Unsupported, "the card is too old, at compute capability %d.%d: exl needs %d.0 (Ampere) or newer", major, minor, leastMajor)
	}
	return nil
}

// Do runs calls on a thread that has the device's context, waits until the device has done all that they queued,
// and returns the first failure. After a failure the remaining calls do nothing. Any goroutine may call it.
func (d *Device) Do(calls func()) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	d.err = nil
	if d.ok("entering the context", api.CtxSetCurrent(d.context)) {
		calls()
	}
	// Synchronizing returns only sticky errors, which make the context unusable and recur on every call.
	if r := api.StreamSynchronize(d.stream); r != success && d.stream != 0 {
		return fmt.Errorf("%s: %w: %v", d.Name, sched.ErrDeviceLost, r)
	}
	if d.err != nil {
		return fmt.Errorf("%s: %w", d.Name, d.err)
	}
	return nil
}

// ok records a call's result, and reports whether nothing has failed so far. Only the first failure is kept.
func (d *Device) ok(doing string, r result) bool {
	switch {
	case r == success || d.err != nil:
	case r == outOfMemory:
		d.err = sdk.Errorf(sdk.Unavailable, "out of memory while %s", doing)
	default:
		d.err = fmt.Errorf("%s: %v", doing, r)
	}
	return d.err == nil
}

// Close frees everything that the device holds, except graphs.
func (d *Device) Close() {
	// Failures are of no interest: they come from a lost device, whose memory goes with its context.
	_ = d.Do(func() {
		for at := range d.allocations {
			d.Free(at)
		}
		for at := range d.pinned {
			api.MemFreeHost(at)
		}
		if d.module != 0 {
			api.ModuleUnload(d.module)
		}
		if d.stream != 0 {
			api.StreamDestroy_v2(d.stream)
		}
		d.stream = 0
	})
	d.releasing.Lock()
	defer d.releasing.Unlock()
	api.DevicePrimaryCtxRelease_v2(d.id)
	d.released = true
}
