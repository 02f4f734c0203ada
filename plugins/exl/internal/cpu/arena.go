package cpu

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/hugepage"
	"github.com/tacho/tacho/sdk"
)

// arena allocates zeroed memory outside Go's heap. The system commits a page only when it is first touched.
type arena struct {
	mu      sync.Mutex
	regions [][]byte
	rest    []byte
}

const (
	regionBytes = 256 << 20
	cacheLine   = 64
)

func (a *arena) allocate(bytes int) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	size := (bytes + cacheLine - 1) &^ (cacheLine - 1)
	if size > len(a.rest) {
		region, err := unix.Mmap(-1, 0, max(size, regionBytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			return nil, sdk.Errorf(sdk.Unavailable, "no memory for %d MB more: %v", max(size, regionBytes)>>20, err)
		}
		hugepage.Prefer(region)
		a.regions, a.rest = append(a.regions, region), region
	}
	memory := a.rest[:bytes:bytes]
	a.rest = a.rest[size:]
	return memory, nil
}

func (a *arena) free() {
	for _, region := range a.regions {
		_ = unix.Munmap(region)
	}
	a.regions, a.rest = nil, nil
}
