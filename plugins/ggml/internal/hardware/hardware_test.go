package hardware

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCardsAreTheBusesGPUs(t *testing.T) {
	root := t.TempDir()
	write := func(text string, path ...string) {
		file := filepath.Join(root, filepath.Join(path...))
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(text+"\n"), 0o644))
	}
	var want []string
	for i, c := range []struct{ class, vendor, device, driver, node, found string }{
		{"0x030000", "0x1002", "0x744c", "amdgpu", "renderD128", "AMD GPU 1002:744c .*<nil>"},
		{"0x030000", "0x8086", "0x9a49", "i915", "renderD129", "Intel GPU .*/dev/dri/renderD129 is missing. .*--device"},
		{"0x030200", "0x10de", "0x2330", "nvidia", "", "NVIDIA GPU .*<nil>"},
		{"0x030000", "0x10de", "0x2204", "", "", "NVIDIA GPU .*no kernel driver"},
		{"0x120000", "0x1002", "0x74a1", "amdgpu", "renderD128", "AMD GPU 1002:74a1 .*<nil>"},
		{"0x120000", "0x8086", "0x7d1d", "intel_vpu", "", ""},
		{"0x030000", "0x1a03", "0x2000", "ast", "", ""},
		{"0x030000", "0x102b", "0x0536", "mgag200", "", ""},
		{"0x030000", "0x1002", "0x515e", "radeon", "renderD128", ""},
		{"0x030000", "0x10de", "0x2204", "vfio-pci", "", ""},
		{"0x020000", "0x8086", "0x1521", "igb", "", ""},
	} {
		dir := fmt.Sprintf("sys/bus/pci/devices/0000:%02x:00.0", i)
		write(c.class, dir, "class")
		write(c.vendor, dir, "vendor")
		write(c.device, dir, "device")
		if c.driver != "" {
			require.NoError(t, os.Symlink("../../drivers/"+c.driver, filepath.Join(root, dir, "driver")))
		}
		if c.node != "" {
			write("", dir, "drm", c.node, "dev")
		}
		if c.found != "" {
			want = append(want, c.found)
		}
	}
	write("", "dev/dri/renderD128")
	found := cards(root)
	require.Len(t, found, len(want))
	for i, c := range found {
		require.Regexp(t, want[i], fmt.Sprintf("%v %v", c, c.Closed))
	}
	if os.Geteuid() != 0 {
		require.NoError(t, os.Chmod(filepath.Join(root, "dev/dri/renderD128"), 0))
		require.Regexp(t, "cannot open /dev/dri/renderD128: permission denied. Add the user", cards(root)[0].Closed)
	}
	require.Empty(t, cards(t.TempDir()))
}

func TestVisibleDevicesAreReadAsGGMLDoes(t *testing.T) {
	for text, want := range map[string][]int{"": {}, "all": {}, "1,0": {1, 0}, "0, 2": {0, 2}, "0;1": {0}, "-1": {-1}} {
		require.Equal(t, want, parseVisible(text), text)
	}
}

func TestGlibcIsTheSystems(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has it")
	}
	out, err := exec.Command("getconf", "GNU_LIBC_VERSION").Output()
	require.NoError(t, err)
	require.Equal(t, strings.TrimSpace(string(out)), "glibc "+glibc().String())
}

// Starting Mesa's drivers takes 50 ms and as many megabytes.
func TestVulkanIsNotAskedWithoutADeviceFile(t *testing.T) {
	root, asked := t.TempDir(), 0
	for want, dir := range []string{"dev/dri/card0", "dev/dxg"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
		m := Machine{NoDeviceFile: !hasDeviceFile(root), Vulkan: func() Vulkan { asked++; return Vulkan{} }}
		require.False(t, m.HasGPU())
		require.Equal(t, want, asked)
	}
}
