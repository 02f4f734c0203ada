package native

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// allowedCPUs lists the CPUs that this process may run on, or none if the system does not tell.
func allowedCPUs() (ids []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	for id := 0; len(ids) < set.Count(); id++ {
		if set.IsSet(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// spareCPUSeconds totals the time that the cores we may use were idle or working for this process.
func spareCPUSeconds() (float64, bool) {
	var own unix.Rusage
	allowed := allowedCPUs()
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, false
	}
	stat, err := fs.Stat()
	if err != nil || stat.CPUTotal.Idle == 0 || len(allowed) == 0 || unix.Getrusage(unix.RUSAGE_SELF, &own) != nil {
		return 0, false
	}
	total := time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()
	for _, id := range allowed {
		total += stat.CPU[int64(id)].Idle + stat.CPU[int64(id)].Iowait
	}
	return total, true
}
