package libs

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
)

// build is one of a release's archives.
type build struct{ repository, platform, processor string }

func (b build) archive(tag string) string {
	return fmt.Sprintf("llama-%s-bin-%s.tar.gz", tag, b.platform)
}

// builds is keyed by system, architecture and, with an NVIDIA driver, the CUDA release.
var builds = map[string]build{
	"linux/amd64":        {upstream, "ubuntu-x64", "cpu"},
	"linux/amd64/cuda12": {builder, "ubuntu-cuda-x64", "cuda"},
	"linux/amd64/cuda13": {builder, "ubuntu-cuda-13-x64", "cuda"},
	"linux/arm64":        {builder, "ubuntu-cpu-arm64", "cpu"},
	"linux/arm64/cuda12": {builder, "ubuntu-cuda-arm64", "cuda"},
	"linux/arm64/cuda13": {builder, "ubuntu-cuda-13-arm64", "cuda"},
	"darwin/amd64":       {upstream, "macos-x64", "cpu"},
	"darwin/arm64":       {upstream, "macos-arm64", "metal"},
}

func machineBuild(ctx context.Context) (build, error) {
	machine := runtime.GOOS + "/" + runtime.GOARCH
	if report, err := exec.CommandContext(ctx, "nvidia-smi").Output(); err == nil && runtime.GOOS == "linux" {
		machine += "/" + cudaRelease(report)
	}
	b, ok := builds[machine]
	if !ok {
		return b, fmt.Errorf("there is none for %s", machine)
	}
	return b, nil
}

// cudaRelease reads nvidia-smi's report. An ARM machine that does not tell is likely a Jetson, on CUDA 12.
func cudaRelease(report []byte) string {
	old := runtime.GOARCH == "arm64"
	if m := regexp.MustCompile(`CUDA Version:\s*(\d+)`).FindSubmatch(report); m != nil {
		major, _ := strconv.Atoi(string(m[1]))
		old = major < 13
	}
	if old {
		return "cuda12"
	}
	return "cuda13"
}
