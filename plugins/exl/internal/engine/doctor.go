package engine

import (
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// Diagnose reports, for tacho doctor, which devices and kernels a model with these settings would use.
func Diagnose(r sdk.OpenRequest) []native.Finding {
	config, err := configure(r.Model)
	if err != nil {
		return []native.Finding{{Text: err.Error(), Fix: "Change the model's options.", Fatal: true}}
	}
	gpus, err := chooseGPUs(r.Model.Devices)
	if err != nil {
		return []native.Finding{{Text: err.Error(), Fix: "Change the model's devices.", Fatal: true}}
	}
	if len(gpus) > 0 {
		var findings []native.Finding
		for _, ordinal := range gpus {
			findings = append(findings, examineGPU(ordinal, r.Dir)...)
		}
		return findings
	}
	found := native.Finding{Text: fmt.Sprintf("runs on the CPU (%s), with up to %d threads", config.Kernels.Label, config.Threads.Most())}
	if config.Kernels == kernel.Portable {
		found.Fix = "These kernels are slow. Without AVX2 or a GPU, serve a GGUF file on ggml."
	}
	return []native.Finding{found, bandwidth.CPU().Diagnose(r.Dir)}
}

func examineGPU(ordinal int, dir string) []native.Finding {
	device, err := cuda.Open(ordinal)
	if err != nil {
		return []native.Finding{{Text: err.Error(), Fix: `Check the driver and the card with nvidia-smi, or set devices = ["cpu"].`, Fatal: true}}
	}
	defer device.Close()
	return []native.Finding{{Text: "runs on " + device.Name}, cuda.Memory(device).Diagnose(dir)}
}
