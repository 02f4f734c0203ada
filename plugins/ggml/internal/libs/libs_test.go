package libs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// childVar makes the test binary act as an engine that loads the folder named there.
const childVar = "LIBS_TEST_LOAD"

func TestMain(m *testing.M) {
	dir := os.Getenv(childVar)
	if dir == "" {
		os.Exit(m.Run())
	}
	err := EnterLoader()
	if err == nil {
		err = Runtime{Dir: dir, Loader: os.Getenv(loaderVar)}.Load()
	}
	fmt.Fprintf(os.NewFile(3, "report"), "%q %v", os.Args, err)
}

// loadInChild returns what a relaunched process wrote to its descriptor 3: its arguments and Load's error.
func loadInChild(t *testing.T, r Runtime) string {
	report, err := os.Create(filepath.Join(t.TempDir(), "report"))
	require.NoError(t, err)
	defer report.Close()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "an argument")
	cmd.Args[0] = "engine"
	cmd.ExtraFiles = []*os.File{report}
	cmd.Env = append(os.Environ(), childVar+"="+r.Dir)
	for key, value := range r.Relaunch() {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	text, err := os.ReadFile(report.Name())
	require.NoError(t, err)
	return string(text)
}

func quiet(string) {}

// withoutTools hides apt-get.
func withoutTools(t *testing.T) { t.Setenv("PATH", t.TempDir()) }

func TestPinIsYzmas(t *testing.T) {
	// Importing the package would compile its dependencies, which takes minutes.
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/hybridgroup/yzma").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(string(bytes.TrimSpace(dir)), "pkg", "download", "version.go"))
	require.NoError(t, err)
	require.Contains(t, string(source), fmt.Sprintf(`DefaultVersion = "v%s@sha256:%s"`, Release, manifestSHA256))
}

func TestPrebuiltIsInstalledOnceAndThenNeedsNoNetwork(t *testing.T) {
	withoutTools(t)
	mock, dir := mockRelease(t, loadableLibrary(t)), t.TempDir()
	var stages []string
	progress := func(stage string) { stages = append(stages, stage) }
	first, err := Find(t.Context(), dir, "", GPU{}, progress)
	require.NoError(t, err)
	require.Equal(t, Runtime{Dir: install.Dir(dir, Prebuilt), Origin: Prebuilt}, first)
	require.Nil(t, first.Relaunch())

	mock.Close()
	again, err := Find(t.Context(), dir, "", GPU{}, progress)
	require.NoError(t, err)
	require.Equal(t, first, again)
	require.Equal(t, []string{"downloading llama.cpp " + Release + " for cpu"}, stages)

	own, err := Find(t.Context(), dir, first.Dir, GPU{}, quiet)
	require.NoError(t, err)
	require.Equal(t, Runtime{Dir: first.Dir, Origin: "folder", Backend: CUDA}, own, "each archive of the mock has every backend")
	require.Contains(t, loadInChild(t, own), "does not fit this Tacho")
}

func TestCorruptPrebuiltIsNotInstalled(t *testing.T) {
	mock, dir := mockRelease(t, loadableLibrary(t)), t.TempDir()
	mock.archive = archive(t, []byte("other bytes"), libraries...)
	_, err := Find(t.Context(), dir, Prebuilt, GPU{}, quiet)
	require.ErrorIs(t, err, errDigest)
	require.NoDirExists(t, install.Dir(dir, Prebuilt))

	manifestSHA256 = "0" + manifestSHA256
	_, err = Find(t.Context(), dir, Prebuilt, GPU{}, quiet)
	require.ErrorIs(t, err, errDigest)
	require.Len(t, mock.fetched, 1, "a manifest that is not the pinned one leads to no archive")
	require.NoDirExists(t, install.Dir(dir, Prebuilt))
}

func TestArchivesStayInTheirFolder(t *testing.T) {
	for _, header := range []tar.Header{
		{Name: "top/../beside"},
		{Name: "top/link", Typeflag: tar.TypeSymlink, Linkname: "../beside"},
	} {
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		w := tar.NewWriter(zipped)
		require.NoError(t, errors.Join(w.WriteHeader(&header), w.Close(), zipped.Close()))
		dir := t.TempDir()
		require.ErrorContains(t, unpack(&archive, dir), header.Name)
		require.NoFileExists(t, filepath.Join(dir, "..", "beside"))
	}
}

func TestFailureNamesAllThreeWays(t *testing.T) {
	withoutTools(t)
	mockRelease(t, nil).Close()
	_, err := Find(t.Context(), t.TempDir(), "", GPU{}, quiet)
	require.Regexp(t, `own build.*none is named\n.*prebuilt.*cannot reach.*\n.*Debian.*apt-get.*not found`, err)

	_, err = Find(t.Context(), t.TempDir(), t.TempDir(), GPU{}, quiet)
	require.Regexp(t, `own build.*libggml-base.so: no such file.*\n.*prebuilt.*not tried.*\n.*Debian.*not tried`, err)

	_, err = Find(t.Context(), t.TempDir(), "debain", GPU{}, quiet)
	require.ErrorContains(t, err, `"debain" is not an absolute path`)
}

// TestDebian installs from the machine's apt mirror, as the fallback from a prebuilt that does not load.
func TestDebian(t *testing.T) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		t.Skip("not a Debian system")
	}
	mock, dir := mockRelease(t, unloadableLibrary(t)), t.TempDir()
	r, err := Find(t.Context(), dir, "", GPU{}, quiet)
	require.NoError(t, err)
	require.Len(t, mock.fetched, 1)
	require.Equal(t, Debian, r.Origin)

	t.Run("is found again without downloads", func(t *testing.T) {
		withoutTools(t)
		again, err := Find(t.Context(), dir, "", GPU{}, func(stage string) { t.Error(stage) })
		require.NoError(t, err)
		require.Equal(t, r, again)
	})
	t.Run("loads only under its loader", func(t *testing.T) {
		require.ErrorContains(t, r.Load(), "under its own loader")
		require.Equal(t, `["engine" "an argument"] <nil>`, loadInChild(t, r))
	})
	t.Run("is not entered when damaged", func(t *testing.T) {
		for _, name := range []string{"libc.so.6", "libgomp.so.1", "libllama.so"} {
			file := filepath.Join(r.Dir, name)
			whole, err := os.ReadFile(file)
			require.NoError(t, err)
			require.NoError(t, os.Truncate(file, int64(len(whole)/2)))
			_, err = Find(t.Context(), dir, "", GPU{}, quiet)
			require.ErrorContains(t, err, name+" is cut short. Delete "+r.Loader+" ")
			require.NoError(t, os.WriteFile(file, whole, 0o644))
		}
	})
	t.Run("loads at another version", func(t *testing.T) {
		file := filepath.Join(r.Dir, "libllama.so")
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		version := regexp.MustCompile(`\x00\d(\.\d+\.\d+(-dev)?\x00)`)
		require.Regexp(t, version, data)
		data = version.ReplaceAll(data, []byte("\x009$1"))
		require.NoError(t, os.WriteFile(file, data, 0o644))
		require.Contains(t, loadInChild(t, r), "<nil>")
	})
}
