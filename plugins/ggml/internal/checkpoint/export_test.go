package checkpoint

import (
	"strings"

	"github.com/gofrs/flock"
)

// EndUse frees a store's conversions, as the end of an engine's process does.
func EndUse(store string) {
	inUse.Range(func(path, lock any) bool {
		if strings.HasPrefix(path.(string), store) {
			_ = lock.(*flock.Flock).Close()
			inUse.Delete(path)
		}
		return true
	})
}
