//go:build full

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheGPUBundleRehearses(t *testing.T) {
	t.Parallel()
	if trees, _ := filepath.Glob(inRepository(".cache", "peer", "*-programs")); len(trees) == 0 {
		t.Skip("the bundle needs Debian's llama.cpp; run make peer")
	}
	dir := t.TempDir()
	succeed(t, exec.CommandContext(t.Context(), inRepository("integration", "gpu", "pack.sh"), dir, modelOnHub(t)))
	require.NoError(t, exec.Command("tar", "-C", dir, "-xf", filepath.Join(dir, "tacho-gpu.tar.xz")).Run())
	bundle := filepath.Join(dir, "tacho-gpu")
	// check returns the summary. The folder dir leads PATH, for a stand-in of nvidia-smi.
	check := func(status int, args ...string) string {
		cmd := exec.CommandContext(t.Context(), "python3", append([]string{filepath.Join(bundle, "check.py")}, args...)...)
		cmd.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		return exitWith(t, status, cmd)
	}

	require.Contains(t, check(3, "--rehearse", "--minutes", "0"), "build: UNFINISHED")
	summary := check(0, "--rehearse")
	t.Log(summary)
	require.Contains(t, summary, "REHEARSAL")
	require.NotRegexp(t, "PASS|NOT RUN|×|GB/s", summary)
	require.NoFileExists(t, filepath.Join(bundle, "results", "summary.txt"))

	// The check must not mistake the stand-ins for a real GPU.
	work := filepath.Join(bundle, "work")
	require.NoError(t, os.Symlink("rehearsal", filepath.Join(work, "gpu")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\necho 'Some Card, 580.1'\n"), 0o700))
	summary = check(1, "conformance", "--again")
	require.Contains(t, summary, "FAIL  exl: exl ran on cuda:0 (Emulated GPU), and not on cuda:0 (Some Card)")
	require.Contains(t, summary, "FAIL  ggml")
}
