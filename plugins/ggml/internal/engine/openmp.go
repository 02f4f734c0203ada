package engine

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// lockThread locks the goroutine to its thread. The returned function ends that thread's OpenMP team, and unlocks it.
//
// OpenMP keeps a team for each thread that has computed. If the load's team stayed beside the scheduler's, OpenMP would
// count more threads than cores, and put them to sleep at every barrier.
func lockThread() (unlock func()) {
	runtime.LockOSThread()
	return func() {
		defer runtime.UnlockOSThread()
		const onlyIfLoaded, soft = 4, 1 // RTLD_NOLOAD and omp_pause_soft.
		if library, err := purego.Dlopen("libgomp.so.1", purego.RTLD_NOW|onlyIfLoaded); err == nil {
			if pause, err := purego.Dlsym(library, "omp_pause_resource_all"); err == nil {
				purego.SyscallN(pause, soft)
			}
		}
	}
}
