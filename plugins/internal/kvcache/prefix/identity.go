package prefix

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/tacho/tacho/plugins/internal/fileid"
)

// Identity names the files that a model was loaded from.
type Identity struct {
	// place is a hash of their paths, and version of what was there.
	place, version [sha256.Size]byte
}

// Identify goes by all the files' bytes. It reads only those whose digest is not yet in digestDir.
func Identify(ctx context.Context, digestDir string, paths []string) (Identity, error) {
	id, err := fileid.Of(ctx, digestDir, paths...)
	return Identity{sha256.Sum256(fmt.Appendf(nil, "%q", paths)), id.Sum}, err
}
