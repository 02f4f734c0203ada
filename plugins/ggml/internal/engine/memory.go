package engine

import (
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// freeRAM is the memory that this process could take, within its container's limit. Where the system
// does not tell, it is unlimited.
func freeRAM() int64 {
	free := int64(math.MaxInt64)
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if info, err := fs.Meminfo(); err == nil && info.MemAvailableBytes != nil {
			free = int64(*info.MemAvailableBytes)
		}
	}
	if limit, ok := cgroupValue("memory.max", ""); ok {
		// Cached files give way, so only anonymous memory counts as taken.
		taken, _ := cgroupValue("memory.stat", "anon ")
		free = min(free, limit-taken)
	}
	return free
}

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
