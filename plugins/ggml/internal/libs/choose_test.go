package libs

import (
	"cmp"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
)

const debian12 = 2360

type part func(*hardware.Machine, *hardware.Vulkan)

// machine has Ubuntu 24.04's glibc unless a part says otherwise.
func machine(parts ...part) hardware.Machine {
	m, vulkan := hardware.Machine{Glibc: 2390}, hardware.Vulkan{}
	for _, add := range parts {
		add(&m, &vulkan)
	}
	m.Vulkan = func() hardware.Vulkan { return vulkan }
	return m
}

func glibc(v hardware.Version) part {
	return func(m *hardware.Machine, _ *hardware.Vulkan) { m.Glibc = v }
}

// nvidia returns a card that both CUDA and Vulkan see.
func nvidia(name string, capability int32, driver hardware.Version) part {
	return func(m *hardware.Machine, v *hardware.Vulkan) {
		m.CUDA.Version, m.CUDA.Cards = driver, append(m.CUDA.Cards, hardware.CUDACard{Name: name, Capability: capability})
		card(hardware.VulkanDevice{Name: name, Vendor: hardware.NVIDIA})(m, v)
	}
}

func card(d hardware.VulkanDevice) part {
	return func(m *hardware.Machine, v *hardware.Vulkan) {
		m.Cards, v.Devices = append(m.Cards, hardware.Card{Address: "0000:03:00.0", Vendor: d.Vendor, ID: d.ID}), append(v.Devices, d)
	}
}

var (
	radeon  = card(hardware.VulkanDevice{Name: "RX 7900", Vendor: hardware.AMD, ID: 0x744c})
	iris    = card(hardware.VulkanDevice{Name: "Iris Xe", Vendor: hardware.Intel, Integrated: true})
	haswell = card(hardware.VulkanDevice{Name: "HD 4600", Vendor: hardware.Intel, Integrated: true, Old: true})
	hidden  = card(hardware.VulkanDevice{Name: "another", Vendor: hardware.NVIDIA})
)

func lavapipe(_ *hardware.Machine, v *hardware.Vulkan) {
	v.Devices = append(v.Devices, hardware.VulkanDevice{Name: "llvmpipe", Software: true})
}

// offBus is a GPU that only Vulkan sees.
func offBus(_ *hardware.Machine, v *hardware.Vulkan) {
	v.Devices = append(v.Devices, hardware.VulkanDevice{Name: "Mali", Vendor: 0x13b5, Integrated: true})
}

func noLoader(_ *hardware.Machine, v *hardware.Vulkan)    { *v = hardware.Vulkan{NoLoader: true} }
func noDriver(_ *hardware.Machine, v *hardware.Vulkan)    { v.Devices = nil }
func cudaVisible(m *hardware.Machine, _ *hardware.Vulkan) { m.CUDAVisibleSet = true }

func vulkanVisible(numbers ...int) part {
	return func(m *hardware.Machine, _ *hardware.Vulkan) { m.VulkanVisible = append([]int{}, numbers...) }
}

func forbidden(m *hardware.Machine, v *hardware.Vulkan) {
	m.Cards[0].Closed, v.Devices = &hardware.Problem{Cause: "this user cannot open it", Fix: "Join render."}, nil
}

func TestEachMachineGetsItsBuild(t *testing.T) {
	const cpu, vulkan, cuda12, cuda13 = "ubuntu-x64", "ubuntu-vulkan-x64", "ubuntu-cuda-12.8-x64", "ubuntu-cuda-13.5-x64"
	for name, c := range map[string]struct {
		machine          hardware.Machine
		named            Backend
		platform, origin string
		// want is the first build, or a part of the error.
		want string
	}{
		"no GPU":                        {machine: machine(), want: cpu},
		"a software device":             {machine: machine(lavapipe), want: cpu},
		"a software device, by name":    {machine: machine(lavapipe), named: Vulkan, want: "Vulkan finds no GPU"},
		"a software device, picked":     {machine: machine(lavapipe, vulkanVisible(0)), want: vulkan},
		"AMD, none picked":              {machine: machine(radeon, vulkanVisible()), want: cpu},
		"AMD, a wrong pick, by name":    {machine: machine(radeon, vulkanVisible(5)), named: Vulkan, want: "a device that Vulkan does not have"},
		"a GPU that only Vulkan sees":   {machine: machine(offBus, lavapipe), want: vulkan},
		"AMD":                           {machine: machine(radeon), want: vulkan},
		"AMD on Debian's runtime":       {machine: machine(radeon), origin: Debian, want: "debian vulkan"},
		"AMD, no loader":                {machine: machine(radeon, noLoader), want: cpu},
		"AMD, no loader, by name":       {machine: machine(radeon, noLoader), named: Vulkan, want: "libvulkan.so.1, is missing. Install libvulkan1"},
		"AMD, no access":                {machine: machine(radeon, forbidden, lavapipe), want: cpu},
		"AMD, no access, by name":       {machine: machine(radeon, forbidden, lavapipe), named: Vulkan, want: "cannot open it. Join render."},
		"ROCm":                          {machine: machine(radeon), named: ROCm, want: "ubuntu-rocm-10.0-x64"},
		"ROCm on Debian 12":             {machine: machine(radeon, glibc(debian12)), named: ROCm, want: "needs glibc 2.38, and this system has 2.36"},
		"ROCm on Debian's runtime":      {machine: machine(radeon), named: ROCm, origin: Debian, want: "Debian's runtime has no ROCm backend"},
		"ROCm on arm64":                 {machine: machine(radeon), named: ROCm, platform: "linux/arm64", want: "no ROCm build for linux/arm64"},
		"Intel, integrated":             {machine: machine(iris), want: vulkan},
		"Intel, too old":                {machine: machine(haswell), want: cpu},
		"SYCL":                          {machine: machine(iris), named: SYCL, want: "ubuntu-sycl-fp16-x64"},
		"RTX 3090, driver 535":          {machine: machine(nvidia("RTX 3090", 86, 12020)), want: vulkan},
		"RTX 3090, driver 535, by name": {machine: machine(nvidia("RTX 3090", 86, 12020)), named: CUDA, want: "supports CUDA 12.2, and the CUDA build needs 12.4"},
		"RTX 3090, driver 550":          {machine: machine(nvidia("RTX 3090", 86, 12040)), want: cuda12},
		"RTX 4090, CUDA 13.4":           {machine: machine(nvidia("RTX 4090", 89, 13040)), want: cuda12},
		"RTX 4090, CUDA 13.5":           {machine: machine(nvidia("RTX 4090", 89, 13050)), want: cuda13},
		"RTX 4090 beside Intel":         {machine: machine(iris, nvidia("RTX 4090", 89, 13050)), want: cuda13},
		"RTX 4090, Vulkan by name":      {machine: machine(nvidia("RTX 4090", 89, 13050)), named: Vulkan, want: vulkan},
		"RTX 4090 on Debian 12":         {machine: machine(nvidia("RTX 4090", 89, 13050), glibc(debian12)), want: vulkan},
		"RTX 4090 on glibc 2.38":        {machine: machine(nvidia("RTX 4090", 89, 13050), glibc(2380)), want: cuda13},
		"RTX 4090 on Debian's runtime":  {machine: machine(nvidia("RTX 4090", 89, 13050)), origin: Debian, want: "debian vulkan"},
		"A100, driver 550":              {machine: machine(nvidia("A100", 80, 12040)), want: vulkan},
		"A100, driver 550, no Vulkan":   {machine: machine(nvidia("A100", 80, 12040), noDriver), want: cpu},
		"H100, driver 570":              {machine: machine(nvidia("H100", 90, 12080)), want: cuda12},
		"T4 beside an RTX 3090":         {machine: machine(nvidia("RTX 3090", 86, 12040), nvidia("T4", 75, 12040)), want: vulkan},
		"P40, which CUDA 13 drops":      {machine: machine(nvidia("P40", 61, 13050)), want: cuda12},
		"K80":                           {machine: machine(nvidia("K80", 37, 11040)), named: CUDA, want: "no kernels for the K80"},
		"NVIDIA on Mesa's driver":       {machine: machine(hidden), want: vulkan},
		"CUDA by name, no driver":       {machine: machine(), named: CUDA, want: "there is no NVIDIA driver"},
		"a hidden card":                 {machine: machine(nvidia("T4", 75, 12020), hidden, cudaVisible), want: cpu},
		"a hidden card, by name":        {machine: machine(nvidia("T4", 75, 12020), hidden, cudaVisible), named: Vulkan, want: vulkan},
		"no hidden card":                {machine: machine(nvidia("T4", 75, 12020), cudaVisible), want: vulkan},
		"arm64":                         {machine: machine(), platform: "linux/arm64", want: "ubuntu-cpu-arm64"},
		"Jetson Orin":                   {machine: machine(nvidia("Orin", 87, 12060), glibc(2350)), platform: "linux/arm64", want: "ubuntu-cuda-arm64"},
		"GB10":                          {machine: machine(nvidia("GB10", 121, 13000)), platform: "linux/arm64", want: "ubuntu-cuda-13.5-arm64"},
		"GH200, CUDA 13.0":              {machine: machine(nvidia("GH200", 90, 13000)), platform: "linux/arm64", named: CUDA, want: "needs 13.5 for the GH200"},
		"Apple silicon":                 {platform: "darwin/arm64", want: "macos-arm64"},
	} {
		g, got := GPU{Machine: c.machine, Named: c.named}, ""
		for _, backend := range g.backends() {
			chosen, problem := g.choose(cmp.Or(c.platform, "linux/amd64"), c.origin, backend)
			if problem == nil {
				got = cmp.Or(chosen[0].platform, "debian "+chosen[0].processor)
				break
			}
			got = problem.Error()
		}
		require.Contains(t, got, c.want, name)
	}
}

func onAMD64(t *testing.T) {
	if thisPlatform != "linux/amd64" {
		t.Skip("the builds are those of linux/amd64")
	}
}

func TestEachGPUGetsAVerdict(t *testing.T) {
	onAMD64(t)
	mockRelease(t, nil).Close()
	for want, m := range map[string]hardware.Machine{
		`^$`:                              machine(lavapipe),
		`^Mali is driven by Vulkan\|$`:    machine(offBus),
		`^RX 7900 is driven by Vulkan\|$`: machine(radeon, lavapipe),
		`^Iris Xe \(1 of 2\) is integrated, and left idle.*\|\nRX 7900 \(2 of 2\) is driven by Vulkan\|$`: machine(iris, radeon),
		`^H100 \(1 of 2\) is driven by CUDA\|\nRX 7900 \(2 of 2\) is left idle.*Vulkan\|$`:                machine(radeon, nvidia("H100", 90, 12080)),
		`^H100 is driven by Vulkan, as the CUDA build needs glibc 2.38.*\|$`:                              machine(nvidia("H100", 90, 12080), glibc(debian12)),
		`^H100 cannot be used: .*needs 12.8 .*no Vulkan driver.*\|For CUDA: Update.*For Vulkan: Install`:  machine(nvidia("H100", 90, 12040), noDriver),
		`^the AMD GPU 1002:744c at 0000:03:00.0 cannot be used: no Vulkan driver.*\|.*mesa-vulkan`:        machine(radeon, noDriver),
		`^the AMD GPU .* cannot be used: this user cannot open it\|Join render`:                           machine(radeon, forbidden),
		`^HD 4600 cannot be used: its driver lacks Vulkan 1.2.*\|Update`:                                  machine(haswell),
		`^T4 .* cannot be used: .*CUDA_VISIBLE_DEVICES hides\|.*vulkan:0`:                                 machine(nvidia("T4", 75, 12020), hidden, cudaVisible),
		`^T4 .* is driven by CUDA\|\nanother .* is left idle, as CUDA does not list it\|$`:                machine(hidden, nvidia("T4", 75, 12080), cudaVisible),
		`^it fails\|Check the driver`: {CUDA: hardware.CUDA{Failure: "it fails"}},
	} {
		require.Regexp(t, want, verdicts(t, GPU{Machine: m}))
	}
}

func TestGPUsThatAreNotPickedAreIdle(t *testing.T) {
	onAMD64(t)
	h100 := nvidia("H100", 90, 12080)
	for _, c := range []struct {
		machine       hardware.Machine
		devices, want string
	}{
		{machine(lavapipe, vulkanVisible(5)), "", `^llvmpipe cannot be used: GGML_VK_VISIBLE_DEVICES names a device .*idle\|Its number there is 0`},
		{machine(lavapipe, vulkanVisible()), "", `^llvmpipe cannot be used: GGML_VK_VISIBLE_DEVICES holds no number.*idle\|Its number`},
		{machine(radeon, vulkanVisible(0, 1)), "", `^RX 7900 cannot be used: GGML_VK_VISIBLE_DEVICES names`},
		{machine(radeon, iris, vulkanVisible(1)), "", `^RX .* idle, as GGML_VK_VISIBLE_DEVICES leaves it out\|\nIris .* driven by Vulkan\|$`},
		{machine(haswell, radeon, iris), "vulkan:1", `\nRX .* idle, as devices does not name it: it is vulkan:0\|\nIris .* driven by Vulkan\|$`},
		{machine(radeon, iris, vulkanVisible(1, 0)), "vulkan:1", `^RX .* driven by Vulkan\|\nIris .* idle, as devices.*\|$`},
		{machine(h100, h100), "cuda:1", `^H100 .* idle, as devices.*\|\nH100 .* driven by CUDA\|$`},
		{machine(h100, vulkanVisible()), "", `^H100 is driven by CUDA\|$`},
		{machine(radeon), "rocm:0", `^RX 7900 is driven by ROCm\|$`},
		{machine(radeon, radeon), "rocm:0", `^RX .* driven by ROCm if it is rocm:0, and otherwise left idle\|\n`},
	} {
		require.Regexp(t, c.want, verdicts(t, GPU{Machine: c.machine, Named: BackendOf(c.devices), Devices: strings.Fields(c.devices)}))
	}
}

// verdicts has a line of text|fix for each GPU, with nothing installed.
func verdicts(t *testing.T, g GPU) string {
	r, err := Installed(t.Context(), t.TempDir(), "", g)
	require.ErrorIs(t, err, ErrNotInstalled)
	require.Equal(t, r.Backend != Base, g.MayServe(""))
	var lines []string
	for _, v := range g.Explain("", r) {
		lines = append(lines, v.Text+"|"+v.Fix)
	}
	return strings.Join(lines, "\n")
}

func TestCUDAStartsNoVulkanDriver(t *testing.T) {
	onAMD64(t)
	m := machine(nvidia("H100", 90, 12080))
	m.Vulkan = func() hardware.Vulkan { panic("Vulkan was started") }
	mockRelease(t, loadableLibrary(t))
	r, err := Find(t.Context(), t.TempDir(), "", GPU{Machine: m}, quiet)
	require.NoError(t, err)
	require.Equal(t, CUDA, r.Backend)
	require.True(t, GPU{Machine: m}.MayServe(""))
}

func (r *release) names() (names []string) {
	for _, url := range r.fetched {
		names = append(names, strings.TrimSuffix(strings.Replace(path.Base(url), "llama-b1-bin-ubuntu-", "", 1), ".tar.gz"))
	}
	return names
}

func TestAChangedMachineGetsAnotherBuild(t *testing.T) {
	onAMD64(t)
	withoutTools(t)
	mock, dir := mockRelease(t, loadableLibrary(t)), t.TempDir()
	gpus := []GPU{
		{},
		{Machine: machine(nvidia("RTX 3090", 86, 12020))},
		{Machine: machine(nvidia("RTX 3090", 86, 13050))},
		{Machine: machine(radeon), Named: ROCm},
		{Machine: machine(iris), Named: SYCL},
	}
	for range 2 {
		for i, backend := range []Backend{Base, Vulkan, CUDA, ROCm, SYCL} {
			r, err := Find(t.Context(), dir, "", gpus[i], quiet)
			require.NoError(t, err)
			require.Equal(t, backend, r.Backend)
			if backend == CUDA {
				require.FileExists(t, filepath.Join(r.Dir, "libcudart.so"))
			}
		}
		mock.Close()
	}
	require.Equal(t, []string{"x64", "vulkan-x64", "cuda-13.5-x64", "cudart-cuda-13.5-x64", "rocm-10.0-x64", "sycl-fp16-x64"}, mock.names())
}

func TestABuildThatDoesNotLoadIsFetchedOnce(t *testing.T) {
	onAMD64(t)
	withoutTools(t)
	mock, dir := mockRelease(t, unloadableLibrary(t)), t.TempDir()
	gpu := GPU{Machine: machine(radeon), Named: ROCm, Required: true}
	for range 2 {
		_, err := Find(t.Context(), dir, "", gpu, quiet)
		require.Regexp(t, `for ROCm is available(.|\n)*cannot load it: .*libggml-hip.so.* needs ROCm 10.0`, err)
	}
	// This simulates the installation of the missing libraries.
	files, _ := filepath.Glob(filepath.Join(dir, "*-rocm", "*.so.0"))
	for _, file := range files {
		require.NoError(t, os.WriteFile(file, loadableLibrary(t), 0o755))
	}
	r, err := Find(t.Context(), dir, "", gpu, quiet)
	require.NoError(t, err)
	require.Equal(t, ROCm, r.Backend)
	require.Equal(t, []string{"rocm-10.0-x64"}, mock.names())
}

func TestAFailedDownloadIsNotRetriedAtOnce(t *testing.T) {
	onAMD64(t)
	withoutTools(t)
	library, dir, gpu := loadableLibrary(t), t.TempDir(), GPU{Machine: machine(radeon)}
	find := func() Runtime {
		r, err := Find(t.Context(), dir, "", gpu, quiet)
		require.NoError(t, err)
		return r
	}
	mockRelease(t, library).Close()
	_, err := Find(t.Context(), dir, "", gpu, quiet)
	require.Error(t, err)
	notes := func() []string {
		found, _ := filepath.Glob(filepath.Join(dir, "*.failed"))
		return found
	}
	require.Empty(t, notes(), "with no runtime at all, the next load must try every build")

	mock := mockRelease(t, library)
	_, err = Find(t.Context(), dir, "", GPU{}, quiet)
	require.NoError(t, err)
	mock.Close()
	require.Regexp(t, `Vulkan build cannot be had .*cannot reach.*apt-get`, find().Fallback)
	_, err = Find(t.Context(), dir, "", GPU{Machine: gpu.Machine, Required: true}, quiet)
	require.Regexp(t, `for Vulkan is available(.|\n)*cannot reach`, err)
	require.NotContains(t, err.Error(), "tried again")

	mock = mockRelease(t, library)
	r := find()
	require.Equal(t, Base, r.Backend)
	require.Regexp(t, `^RX 7900 cannot be used: .*cannot reach.*tried again after`, gpu.Explain("", r)[0].Text)
	require.Empty(t, mock.fetched)
	for _, note := range notes() {
		require.NoError(t, os.Chtimes(note, time.Time{}, time.Now().Add(-retryAfter)))
	}
	require.Equal(t, Vulkan, find().Backend)
}

// yzma has no name for SYCL's build, and takes its makers' CUDA builds where Tacho takes llama.cpp's.
func TestArchivesHaveYzmasNames(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/hybridgroup/yzma").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "pkg", "download", "resolver.go"))
	require.NoError(t, err)
	for _, all := range builds {
		for _, b := range all {
			if b.origin() == Prebuilt && b.backend != CUDA && b.backend != SYCL {
				require.Contains(t, string(source), b.archives("%s")[0])
			}
		}
	}
}
