package prefix

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/tacho/tacho/plugins/internal/fileid"
)

// Identity names the files that a model was loaded from.
type Identity struct {
	// paths is a hash of the files' paths, and version a hash of their content.
	paths, version [sha256.Size]byte
}

// Identify hashes all the bytes of the files. It reads only those whose digest is not yet in digestDir.
func Identify(ctx context.Context, digestDir string, paths []string) (Identity, error) {
	id, err := fileid.Of(ctx, digestDir, paths...)
	return Identity{sha256.Sum256(fmt.Appendf(nil, "%q", paths)), id.Sum}, err
}
