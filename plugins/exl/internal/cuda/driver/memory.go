package driver

import (
	"cmp"
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/tacho/tacho/sdk"
)

type memory struct {
	allocations map[Pointer]int
	pinned      map[unsafe.Pointer]bool
	allocated   atomic.Int64
}

// Memory returns the device's free and total bytes. It does not wait for a running [Device.Do], which may take seconds.
func (d *Device) Memory() (free, total int64, _ error) {
	d.releasing.Lock()
	defer d.releasing.Unlock()
	if d.released {
		return 0, 0, fmt.Errorf("%s is closed", d.Name)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var f, t uint64
	if r := cmp.Or(api.CtxSetCurrent(d.context), api.MemGetInfo_v2(&f, &t)); r != success {
		return 0, 0, fmt.Errorf("%s: measuring memory: %v", d.Name, r)
	}
	return int64(f), int64(t), nil
}

// Allocated is the size of all that has been allocated and not freed.
func (d *Device) Allocated() int64 { return d.allocated.Load() }

// Footprint returns the VRAM that an allocation may take. The driver rounds large ones up to 2 MB pages.
func Footprint(bytes int) int64 {
	unit := int64(512)
	if bytes > 1<<20 {
		unit = 2 << 20
	}
	return (int64(bytes) + unit - 1) / unit * unit
}

// Allocate returns uninitialized memory. It returns 0 for zero bytes, or after a failure.
func (d *Device) Allocate(bytes int) (at Pointer) {
	if d.err != nil || bytes == 0 {
		return 0
	}
	r := api.MemAlloc_v2(&at, uint64(bytes))
	if r == outOfMemory {
		free, _, _ := d.Memory()
		d.err = sdk.Errorf(sdk.Invalid, "out of memory: %d MB more are needed beside the %d MB loaded, and %d MB are free",
			(bytes+1<<20-1)>>20, d.Allocated()>>20, free>>20)
	}
	if !d.ok("allocating memory", r) {
		return 0
	}
	d.allocations[at] = bytes
	d.allocated.Add(int64(bytes))
	return at
}

// Free releases memory, after waiting for queued work that may use it. Freeing 0 does nothing.
func (d *Device) Free(at Pointer) {
	if at == 0 {
		return
	}
	api.StreamSynchronize(d.stream)
	d.ok("freeing memory", api.MemFree_v2(at))
	d.allocated.Add(-int64(d.allocations[at]))
	delete(d.allocations, at)
}

// Zeros is Allocate for memory that is filled with zeros.
func (d *Device) Zeros(bytes int) Pointer {
	at := d.Allocate(bytes)
	d.Clear(at, bytes)
	return at
}

// Clear queues the filling of memory with zeros.
func (d *Device) Clear(at Pointer, bytes int) {
	_ = d.err == nil && bytes > 0 && d.ok("clearing memory", api.MemsetD8Async(at, 0, uint64(bytes), d.stream))
}

// Copy queues a copy within the device.
func (d *Device) Copy(to, from Pointer, bytes int) {
	_ = d.err == nil && d.ok("copying", api.MemcpyDtoDAsync_v2(to, from, uint64(bytes), d.stream))
}

// Pinned is page-locked host memory, for asynchronous copies. It is valid until the device is closed.
type Pinned[T any] []T

// NewPinned allocates n uninitialized elements. It returns nil if n is 0, or after a failure.
func NewPinned[T any](d *Device, n int) Pinned[T] {
	var at unsafe.Pointer
	if d.err != nil || n == 0 || !d.ok("allocating pinned memory", api.MemAllocHost_v2(&at, uint64(n)*uint64(unsafe.Sizeof(*new(T))))) {
		return nil
	}
	d.pinned[at] = true
	return unsafe.Slice((*T)(at), n)
}

// Send queues a copy to the device. The elements must stay as they are until Do returns.
func (p Pinned[T]) Send(d *Device, to Pointer) {
	_ = d.err == nil && len(p) > 0 && d.ok("copying to the device", api.MemcpyHtoDAsync_v2(to, unsafe.Pointer(&p[0]), size(p), d.stream))
}

// Receive queues a copy from the device. The elements are there when Do returns.
func (p Pinned[T]) Receive(d *Device, from Pointer) {
	_ = d.err == nil && len(p) > 0 && d.ok("copying from the device", api.MemcpyDtoHAsync_v2(unsafe.Pointer(&p[0]), from, size(p), d.stream))
}

// Upload returns a copy of values on the device, or 0 if there are none.
func Upload[T any](d *Device, values []T) Pointer {
	at := d.Allocate(int(size(values)))
	Put(d, at, values)
	return at
}

// Put copies values to the device, and waits for the copy.
func Put[T any](d *Device, to Pointer, values []T) {
	Pinned[T](values).Send(d, to)
	d.waitFor(unsafe.Pointer(unsafe.SliceData(values)))
}

// Download copies values from the device, and waits for the copy.
func Download[T any](d *Device, values []T, from Pointer) {
	Pinned[T](values).Receive(d, from)
	d.waitFor(unsafe.Pointer(unsafe.SliceData(values)))
}

// waitFor waits for a copy, and keeps its Go memory alive meanwhile. The driver may return before a copy has finished.
func (d *Device) waitFor(memory unsafe.Pointer) {
	d.ok("copying", api.StreamSynchronize(d.stream))
	runtime.KeepAlive(memory)
}

func size[T any](values []T) uint64 { return uint64(len(values)) * uint64(unsafe.Sizeof(values[0])) }
