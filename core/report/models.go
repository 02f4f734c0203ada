package report

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tacho/tacho/sdk"
)

// Memory is the bytes that all models use together, and their budgets.
type Memory struct {
	RAMUsed, RAMBudget, VRAMUsed int64
	VRAMBudget                   sdk.Opt[int64]
}

// ModelState is a model as a scrape finds it.
type ModelState struct {
	Name             string
	Loaded, HasStats bool
	Stats            sdk.Stats
}

// WatchModels adds the gauges of the models and their memory. Each scrape calls read.
func (m *Metrics) WatchModels(read func() ([]ModelState, Memory)) {
	gauge := func(name, help, label string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{label}, nil)
	}
	var (
		loaded     = gauge("tacho_model_loaded", "Whether the model is loaded.", "model")
		kvUsed     = gauge("tacho_kv_cache_used_tokens", "Tokens in the KV cache, idle prefixes included.", "model")
		kvCapacity = gauge("tacho_kv_cache_capacity_tokens", "Size of the KV cache.", "model")
		ram        = gauge("tacho_model_ram_bytes", "Memory that the engine's process holds.", "model")
		vram       = gauge("tacho_model_vram_bytes", "GPU memory that the model holds.", "model")
		free       = gauge("tacho_vram_free_bytes", "Free memory of the model's GPUs.", "model")
		total      = gauge("tacho_vram_total_bytes", "Memory of the model's GPUs.", "model")
		used       = gauge("tacho_memory_used_bytes", "Memory that the models count for.", "kind")
		budget     = gauge("tacho_memory_budget_bytes", "Memory that the models may have.", "kind")
	)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		send := func(gauge *prometheus.Desc, label string, figure sdk.Opt[int64]) {
			if n, known := figure.Get(); known {
				out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(n), label)
			}
		}
		models, memory := read()
		send(used, "ram", sdk.Some(memory.RAMUsed))
		send(used, "vram", sdk.Some(memory.VRAMUsed))
		send(budget, "ram", sdk.Some(memory.RAMBudget))
		send(budget, "vram", memory.VRAMBudget)
		for _, model := range models {
			var isLoaded int64
			if model.Loaded {
				isLoaded = 1
			}
			send(loaded, model.Name, sdk.Some(isLoaded))
			if s := model.Stats; model.HasStats {
				send(kvUsed, model.Name, sdk.Some(int64(s.KVUsed)))
				send(kvCapacity, model.Name, sdk.Some(int64(s.KVCapacity)))
				send(ram, model.Name, s.RAM)
				send(vram, model.Name, s.VRAM)
				send(free, model.Name, s.VRAMFree)
				send(total, model.Name, s.VRAMTotal)
			}
		}
	}))
}
