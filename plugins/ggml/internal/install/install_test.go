package install_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

func TestConcurrentCallersFillOnce(t *testing.T) {
	dir := install.Dir(filepath.Join(t.TempDir(), "new"), "test")
	var fills atomic.Int32
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			return install.Once(t.Context(), dir, func(staging string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(staging, "lib"), nil, 0o644)
			})
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 1, fills.Load())
	require.FileExists(t, filepath.Join(dir, "lib"))
}

func TestFailedAndKilledInstallsLeaveNothing(t *testing.T) {
	dir := install.Dir(t.TempDir(), "test")
	failure := errors.New("disk full")
	require.ErrorIs(t, install.Once(t.Context(), dir, func(string) error { return failure }), failure)
	require.False(t, install.Done(dir))

	require.NoError(t, os.MkdirAll(filepath.Join(dir+".partial", "stale"), 0o755))
	require.NoError(t, install.Once(t.Context(), dir, func(string) error { return nil }))
	require.True(t, install.Done(dir))
	require.NoDirExists(t, filepath.Join(dir, "stale"))
}

func TestWaitingEndsWithTheContext(t *testing.T) {
	dir := install.Dir(t.TempDir(), "test")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := install.Once(t.Context(), dir, func(string) error {
		return install.Once(ctx, dir, func(string) error { return nil })
	})
	require.ErrorIs(t, err, context.Canceled)
}

func TestABuildOfTheFirstReleaseIsKept(t *testing.T) {
	parent := t.TempDir()
	first := filepath.Join(parent, "llama.cpp-0.7.0-debian")
	require.NoError(t, os.Mkdir(first, 0o755))
	require.Equal(t, first, install.Dir(parent, "debian"))
	require.Equal(t, filepath.Join(parent, "llama.cpp-prebuilt"), install.Dir(parent, "prebuilt"))
}
