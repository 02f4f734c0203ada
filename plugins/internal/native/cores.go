package native

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
)

const topologyDir = "/sys/devices/system/cpu"

// Cores is the number of physical cores that this process may use. Two threads on one core share its
// vector units, so the second adds only a longer wait at each barrier.
func Cores() int { return physicalCores(os.DirFS(topologyDir), allowedCPUs()) }

// UsableCores is [Cores], within the container's CPU quota.
func UsableCores() int { return min(Cores(), cpuQuota()) }

// LastLevelCache is the total size in bytes of the last-level caches of the CPUs that this process may use, or 0 if it
// is unknown.
func LastLevelCache() int64 { return lastLevelCache(os.DirFS(topologyDir), allowedCPUs()) }

func lastLevelCache(topology fs.FS, cpus []int) (bytes int64) {
	counted := map[string]bool{}
	for _, cpu := range cpus {
		caches, _ := fs.Glob(topology, fmt.Sprintf("cpu%d/cache/index*", cpu))
		if len(caches) == 0 {
			return 0
		}
		size, _ := fs.ReadFile(topology, caches[len(caches)-1]+"/size")
		sharers, _ := fs.ReadFile(topology, caches[len(caches)-1]+"/shared_cpu_list")
		if kb, err := strconv.ParseInt(strings.TrimSuffix(string(size), "K\n"), 10, 32); err == nil && !counted[string(sharers)] {
			counted[string(sharers)], bytes = true, bytes+kb<<10
		}
	}
	return bytes
}

// physicalCores counts the CPUs once for each list of siblings. Without a topology every CPU counts.
func physicalCores(topology fs.FS, cpus []int) int {
	cores := map[string]bool{}
	for _, cpu := range cpus {
		siblings, err := fs.ReadFile(topology, fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu))
		if err != nil {
			return len(cpus)
		}
		cores[string(siblings)] = true
	}
	if len(cores) == 0 {
		return runtime.NumCPU()
	}
	return len(cores)
}
