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
	if text, err := os.ReadFile("/sys/fs/cgroup/memory.max"); err == nil {
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			free = min(free, limit)
		}
	}
	return free
}
