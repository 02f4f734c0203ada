package quantize

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestFullDisk(t *testing.T) {
	o := options(t, plainModel(t, "llama", "BF16", object{"num_hidden_layers": 2}), 4)
	o.Out = t.TempDir()
	if err := unix.Mount("tmpfs", o.Out, "tmpfs", 0, "size=32k"); err != nil {
		t.Skipf("this test needs the right to mount a small disk: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, unix.Unmount(o.Out, 0)) })
	// It fills up in the first layer, and then while the parts are joined.
	for _, larger := range []string{"size=400k", "size=8m"} {
		require.ErrorContains(t, Run(t.Context(), o), "no space left on device. The finished layers are kept")
		require.Equal(t, []string{workFolder}, names(t, o.Out))
		require.NoError(t, unix.Mount("", o.Out, "", unix.MS_REMOUNT, larger))
	}
	require.NoError(t, Run(t.Context(), o))
	require.Less(t, typicalError(t, o.Source, o.Out), 0.3)
}
