package native

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

// Cores is the number of physical cores that this process may use. Two threads on one core share its
// vector units, so the second adds only a longer wait at each barrier.
func Cores() int { return physicalCores(os.DirFS("/sys/devices/system/cpu"), allowedCPUs()) }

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
