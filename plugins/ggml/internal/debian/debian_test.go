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

func TestPackagesAreFoundUnderOtherSonames(t *testing.T) {
	const graph = `libllama-dev
  Depends: libllama1
  Depends: libggml-dev
tools
  Depends: libssl4
 |Depends: libfirst
  Depends: libsecond
  Depends: <libvirtual>
    libprovider
  Depends: wget
wget
  Depends: libgnutls
libllama1
  PreDepends: libc6
  Depends: libggml1
libssl4
  Depends: zlib1g
  Depends: libc6
`
	require.ElementsMatch(t, []string{"libllama1", "libggml1", "libc6", "tools", "libssl4", "libfirst", "zlib1g"},
		libraries(graph, []string{headers, "tools"}))
}

func TestLibrariesAreLinkedUnderOtherSonames(t *testing.T) {
	tree := Tree(t.TempDir())
	require.NoError(t, os.MkdirAll(filepath.Join(tree.LibDir(), "ggml", "backends1"), 0o755))
	require.ErrorContains(t, tree.link(), "hold no libllama")
	for _, name := range []string{"libllama.so.1", "libggml-base.so.1", "ggml/backends1/libggml-cpu-x64.so"} {
		require.NoError(t, os.WriteFile(filepath.Join(tree.LibDir(), name), nil, 0o644))
	}
	require.NoError(t, tree.link())
	for _, name := range []string{"libllama.so", "libggml-base.so", "libggml-cpu-x64.so"} {
		_, err := os.Stat(filepath.Join(tree.LibDir(), name))
		require.NoError(t, err)
	}
}
