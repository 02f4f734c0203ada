package engine

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// borrowThread keeps the goroutine on its thread, until the function that it returns has ended the thread's OpenMP team.
//
// OpenMP keeps a team for each thread that has computed. With the load's team beside the scheduler's, it counts more
// threads than cores, and has them sleep at every barrier.
func borrowThread() (giveBack func()) {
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
