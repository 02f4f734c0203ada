package engine

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// spareCPUSeconds totals the time that the cores we may use were idle or working for this process.
func spareCPUSeconds() (float64, bool) {
	var (
		allowed unix.CPUSet
		own     unix.Rusage
	)
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, false
	}
	stat, err := fs.Stat()
	if err != nil || stat.CPUTotal.Idle == 0 ||
		unix.SchedGetaffinity(0, &allowed) != nil || unix.Getrusage(unix.RUSAGE_SELF, &own) != nil {
		return 0, false
	}
	total := time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()
	for id, core := range stat.CPU {
		if allowed.IsSet(int(id)) {
			total += core.Idle + core.Iowait
		}
	}
	return total, true
}
