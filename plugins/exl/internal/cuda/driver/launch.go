package driver

import (
	"regexp"
	"strings"
	"unsafe"
)

// overlapping rewrites the PTX so that each kernel waits for earlier launches itself. See awaitEarlier in ../kernels/device.cuh.
var overlapping = strings.NewReplacer(".target sm_80", ".target sm_90", "/*overlap", "", "overlap*/", "")

var mayOverlap = launchAttribute{id: launchOverlapping, value: [8]uint64{1}}

// load loads the PTX and looks up every kernel. The driver loads a kernel lazily, which must not happen during a graph capture.
func (d *Device) load(ptx string) {
	if d.Overlaps {
		ptx = overlapping.Replace(ptx)
	}
	if !d.ok("loading the kernels", api.ModuleLoadData(&d.module, unsafe.Pointer(cString(ptx)))) {
		return
	}
	for _, entry := range regexp.MustCompile(`\.entry (\w+)`).FindAllStringSubmatch(ptx, -1) {
		var function handle
		d.ok("loading "+entry[1], api.ModuleGetFunction(&function, d.module, cString(entry[1])))
		d.functions[entry[1]] = function
	}
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

// Grid is the size of a launch: blocks along x and y, and the threads in each.
type Grid struct{ X, Y, Threads int }

// Launch queues a kernel whose one parameter is a struct.
func Launch[T any](d *Device, kernel string, grid Grid, parameters T) {
	if d.err != nil {
		return
	}
	config := launchConfig{
		gridDimX: uint32(grid.X), gridDimY: uint32(grid.Y), gridDimZ: 1,
		blockDimX: uint32(grid.Threads), blockDimY: 1, blockDimZ: 1, sharedMemBytes: 0, hStream: d.stream,
	}
	if d.Overlaps {
		config.attrs, config.numAttrs = &mayOverlap, 1
	}
	// The driver copies the parameters before it returns.
	list := unsafe.Pointer(&parameters)
	d.ok(kernel, api.LaunchKernelEx(&config, d.functions[kernel], &list, nil))
}

// Graph is a CUDA graph: a recorded series of launches that can be replayed.
type Graph handle

// Capture records launches, and does not run them. It returns 0 after a failure.
func (d *Device) Capture(launches func()) Graph {
	if d.err != nil || !d.ok("starting a graph", api.StreamBeginCapture_v2(d.stream, captureThreadLocal)) {
		return 0
	}
	launches()
	var graph, executable handle
	d.ok("ending a graph", api.StreamEndCapture(d.stream, &graph))
	if graph != 0 {
		defer api.GraphDestroy(graph)
	}
	if d.err != nil || !d.ok("preparing a graph", api.GraphInstantiateWithFlags(&executable, graph, 0)) {
		return 0
	}
	return Graph(executable)
}

// Replay queues a graph.
func (d *Device) Replay(g Graph) {
	_ = d.err == nil && d.ok("replaying a graph", api.GraphLaunch(handle(g), d.stream))
}

// Destroy frees a graph that is not queued.
func (d *Device) Destroy(g Graph) { d.ok("freeing a graph", api.GraphExecDestroy(handle(g))) }
