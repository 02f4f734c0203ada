package libs

import (
	"fmt"
	"runtime"
)

// build is one of a release's builds.
type build struct {
	repository, platform, processor string
	// driver is the least that it needs.
	driver CUDAVersion
}

// archives includes, where llama.cpp publishes one, that of CUDA's runtime and cuBLAS. A Jetson has its own.
func (b build) archives(tag string) []string {
	name := fmt.Sprintf("llama-%s-bin-%s.tar.gz", tag, b.platform)
	if b.driver > 0 && b.repository == upstream {
		return []string{name, "cudart-" + name}
	}
	return []string{name}
}

// builds has each machine's newest CUDA first. For some cards a build holds only PTX, which a driver older than the
// build cannot compile, so that of CUDA 13 waits for its very version wherever there is another to use.
var builds = map[string][]build{
	"linux/amd64": {
		{upstream, "ubuntu-cuda-13.4-x64", "cuda13", 13040},
		{upstream, "ubuntu-cuda-12.8-x64", "cuda12", 12000},
		{upstream, "ubuntu-x64", "cpu", 0},
	},
	"linux/arm64": {
		{upstream, "ubuntu-cuda-13.4-arm64", "cuda13", 13000},
		{builder, "ubuntu-cuda-arm64", "cuda12", 12000},
		{builder, "ubuntu-cpu-arm64", "cpu", 0},
	},
	"darwin/amd64": {{upstream, "macos-x64", "cpu", 0}},
	"darwin/arm64": {{upstream, "macos-arm64", "metal", 0}},
}

const thisMachine = runtime.GOOS + "/" + runtime.GOARCH

// chooseBuild returns the CUDA build that fits the driver, or for a driver of 0 the build without CUDA.
func chooseBuild(machine string, driver CUDAVersion) (build, error) {
	for _, b := range builds[machine] {
		if b.driver == 0 && driver > 0 {
			return build{}, fmt.Errorf("the NVIDIA driver is too old: it supports CUDA %v, and llama.cpp's builds need 12.0 or later", driver)
		} else if b.driver <= driver {
			return b, nil
		}
	}
	return build{}, fmt.Errorf("there is none for %s", machine)
}
