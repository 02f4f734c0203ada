package native

import (
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/tacho/tacho/sdk"
)

// VRAMReporter is a [sched.Model] that may be on GPUs.
type VRAMReporter interface {
	// VRAM sums up the memory of its devices, for all programs. A total of 0 is unknown. Unlike the model's
	// other methods, it is called from any goroutine.
	VRAM() (free, total int64)
}

// WithMemory fills in the memory figures. gpu may be nil.
func WithMemory(stats sdk.Stats, info sdk.Info, gpu VRAMReporter) sdk.Stats {
	stats.VRAM = info.VRAM
	if self, err := procfs.Self(); err == nil {
		if stat, err := self.Stat(); err == nil && stat.RSS > 0 {
			stats.RAM = sdk.Some(int64(stat.ResidentMemory()))
		}
	}
	if gpu != nil && alive.Err() == nil {
		if free, total := gpu.VRAM(); total > 0 {
			stats.VRAMFree, stats.VRAMTotal = sdk.Some(free), sdk.Some(total)
		}
	}
	return stats
}

// FreeRAM is the memory that this process could take, within its container's limit. Where the system
// does not tell, it is unlimited.
func FreeRAM() int64 {
	free := int64(math.MaxInt64)
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if info, err := fs.Meminfo(); err == nil && info.MemAvailableBytes != nil {
			free = int64(*info.MemAvailableBytes)
		}
	}
	if limit, ok := cgroupValue("memory.max", ""); ok {
		// The page cache can be reclaimed, so only anonymous memory counts as taken.
		taken, _ := cgroupValue("memory.stat", "anon ")
		free = min(free, limit-taken)
	}
	return free
}

// FreeAfterWeights is the memory that the weights leave for the KV cache, and is at least a quarter of free. Weights are
// mapped, so a model larger than memory still runs.
func FreeAfterWeights(free, weights int64) int64 { return max(free-weights, free/4) }

func cgroupValue(file, prefix string) (int64, bool) {
	text, _ := os.ReadFile("/sys/fs/cgroup/" + file) // Without the file there is no limit.
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			n, err := strconv.ParseInt(value, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
