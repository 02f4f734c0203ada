package debian

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMirrors(t *testing.T) {
	const targets = `http://vendor.test/apt/ nodistro main
http://mirror.test/debian/ bookworm main
http://mirror.test/debian/ bookworm main
http://mirror.test/debian-security/ bookworm-security main
http://other.test/debian/ bookworm contrib
mirror+file:/etc/apt/mirrors/debian.list/ stable main
http://flat.test/ ./ $(COMPONENT)
`
	require.Equal(t, []string{"http://mirror.test/debian/", "mirror+file:/etc/apt/mirrors/debian.list/"},
		mirrors(targets, "ID=debian\nVERSION_CODENAME=\"bookworm\"\n"))
	require.Empty(t, mirrors("http://vendor.test/apt/ nodistro main\n", "VERSION_CODENAME=bookworm\n"))
}

func TestAnotherVersionIsRefused(t *testing.T) {
	tree := Tree(t.TempDir())
	require.NoError(t, os.MkdirAll(tree.LibDir(), 0o755))
	require.NoError(t, os.Symlink("libllama.so.0.99.1", filepath.Join(tree.LibDir(), "libllama.so.0")))
	require.ErrorContains(t, tree.checkVersion(), "now has llama.cpp 0.99.1, and this Tacho needs")
}
