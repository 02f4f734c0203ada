package libs

import (
	"fmt"
	"runtime"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// Backend is the ggml backend with which a build drives GPUs. In lower case it is the prefix of a device's name.
type Backend string

// The backends that have builds of their own. Base is the CPU, with Metal on Apple silicon.
const (
	Base   Backend = ""
	CUDA   Backend = "CUDA"
	Vulkan Backend = "Vulkan"
	ROCm   Backend = "ROCm"
	SYCL   Backend = "SYCL"
)

// backendLibraries has the name of each backend's library in a runtime's folder.
var backendLibraries = map[Backend]string{CUDA: "ggml-cuda", Vulkan: "ggml-vulkan", ROCm: "ggml-hip", SYCL: "ggml-sycl"}

var gpuBackends = []Backend{CUDA, ROCm, SYCL, Vulkan}

// build is one of a release's builds, or of Debian's.
type build struct {
	// repository is the GitHub repository of the release, or [Debian]. Debian's builds have no platform.
	repository, platform, processor string
	backend                         Backend
	// glibc is the oldest version that the build runs on. It is set only where that rules out systems in common use.
	glibc hardware.Version
	cuda  cudaNeeds
}

type cudaNeeds struct {
	// driver is the oldest driver for a card that the build has machine code for. Any other card gets PTX, which needs
	// a driver at least as new as toolkit.
	driver, toolkit hardware.Version
	// oldest and newest bound the cards' compute capability.
	oldest, newest int32
}

const ubuntu2404, driver550, anyCard = 2380, 12040, 999

// builds lists each platform's builds in order of preference. CUDA 12.8's kernels are compressed in a way that needs
// driver 550, which is CUDA 12.4. A CUDA 13 build requires a driver of its exact version wherever another CUDA build
// exists. These are the requirements of a new download. [build.asInstalled] gives those of an installed build.
var builds = map[string][]build{
	"linux/amd64": {
		{upstream, "ubuntu-cuda-13.5-x64", "cuda13", CUDA, ubuntu2404, cudaNeeds{13050, 13050, 75, anyCard}},
		{upstream, "ubuntu-cuda-12.8-x64", "cuda12", CUDA, ubuntu2404, cudaNeeds{driver550, 12080, 50, anyCard}},
		{repository: upstream, platform: "ubuntu-rocm-10.0-x64", processor: "rocm", backend: ROCm, glibc: ubuntu2404},
		{repository: upstream, platform: "ubuntu-sycl-fp16-x64", processor: "sycl", backend: SYCL, glibc: ubuntu2404},
		{repository: upstream, platform: "ubuntu-vulkan-x64", processor: "vulkan", backend: Vulkan},
		{repository: upstream, platform: "ubuntu-x64", processor: "cpu"},
		debianVulkan, debianCPU,
	},
	"linux/arm64": {
		{upstream, "ubuntu-cuda-13.5-arm64", "cuda13", CUDA, ubuntu2404, cudaNeeds{13000, 13050, 75, anyCard}},
		jetson,
		{repository: builder, platform: "ubuntu-vulkan-arm64", processor: "vulkan", backend: Vulkan},
		{repository: builder, platform: "ubuntu-cpu-arm64", processor: "cpu"},
		debianVulkan, debianCPU,
	},
	"darwin/amd64": {{repository: upstream, platform: "macos-x64", processor: "cpu"}},
	"darwin/arm64": {{repository: upstream, platform: "macos-arm64", processor: "metal"}},
}

// jetson is for the Orin alone.
var jetson = build{builder, "ubuntu-cuda-arm64", "cuda12", CUDA, 0, cudaNeeds{12000, 12000, 87, 87}}

// A Debian backend works only with the exact ggml that it was built with, and Debian testing keeps changing. So the
// Vulkan build gets its own tree, whatever is already installed.
var (
	debianVulkan = build{repository: Debian, processor: "vulkan", backend: Vulkan}
	debianCPU    = build{repository: Debian, processor: "cpu"}
)

const thisPlatform = runtime.GOOS + "/" + runtime.GOARCH

// hasMachineCode reports whether ggml compiles machine code for a compute capability by default. That covers the RTX
// 30, 40 and 50 series and related cards, and with CUDA 13 the GB10.
func (n cudaNeeds) hasMachineCode(capability int32) bool {
	return capability >= 86 && capability <= 89 || capability == 120 || capability == 121 && n.toolkit >= 13000
}

func (b build) origin() string {
	if b.repository == Debian {
		return Debian
	}
	return Prebuilt
}

// dir gives each build a folder of its own, so that a new GPU or driver gets the build that fits it.
func (b build) dir(privateDir string) string {
	if b.backend == Base {
		return install.Dir(privateDir, b.origin())
	}
	return install.Dir(privateDir, b.origin()+"-"+b.processor)
}

// archives lists the archives to download. That includes CUDA's runtime and cuBLAS where llama.cpp publishes them. A
// Jetson has its own.
func (b build) archives(tag string) []string {
	name := fmt.Sprintf("llama-%s-bin-%s.tar.gz", tag, b.platform)
	if b.backend == CUDA && b.repository == upstream {
		return []string{name, "cudart-" + name}
	}
	return []string{name}
}
