package child

import (
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of any descendant that loses its own, even one that left the group.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// killOrphans kills this process's children, and then theirs as they come to it.
func killOrphans() {
	for found := true; found; {
		found = false
		all, _ := procfs.AllProcs()
		for _, p := range all {
			if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() && unix.Kill(p.PID, unix.SIGKILL) == nil {
				_, _ = unix.Wait4(p.PID, nil, 0, nil)
				found = true
			}
		}
	}
}
