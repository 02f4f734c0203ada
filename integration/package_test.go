package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// makeTarget leaves bin/ alone, as other tests are running its programs.
func makeTarget(t *testing.T, args ...string) string {
	modelFolder(t)
	o := outcomeOf(t, exec.Command("make", append([]string{"-s", "--no-print-directory", "-C", inRepository(), "-o", "build"}, args...)...), "")
	require.Zero(t, o.code, o)
	return o.stdout
}

// installedTacho runs another copy through a link, far from the clone and with no engine on PATH.
func installedTacho(t *testing.T, prefix string, args ...string) *exec.Cmd {
	cmd := tacho(t, args...)
	cmd.Dir = t.TempDir()
	cmd.Path = filepath.Join(cmd.Dir, "link")
	require.NoError(t, os.Symlink(filepath.Join(prefix, "bin", "tacho"), cmd.Path))
	cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin")
	return cmd
}

func requireServesFrom(t *testing.T, prefix string, on *setup) {
	engines := outcomeOf(t, installedTacho(t, prefix, "plugin", "list"), "")
	require.Equal(t, 3, strings.Count(engines.stdout, prefix+"/bin/tacho-engine-"), engines)
	require.NotContains(t, engines.stdout, "does not start")
	s := spawn(t, installedTacho(t, prefix, on.args(tinyFolder(t, on.engine), "context=256")...)).stopWithTest(t).listening(t)
	require.Equal(t, 2, s.ok(t, completionsRoute, object{"prompt": "a", "max_tokens": 2, "ignore_eos": true}).count(t, "usage.completion_tokens"))
}

func TestMakeInstall(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	makeTarget(t, "install", "DESTDIR="+root, "PREFIX=/mes outils")
	prefix := filepath.Join(root, "mes outils")
	requireServesFrom(t, prefix, onGGML)
	require.Contains(t, readFile(t, prefix+"/share/bash-completion/completions/tacho"), "__complete")
	for typed, offered := range map[string]string{"doc": "^doctor\t", "chat --mo": "^--model\t", "serve --engine ": "(?m)^exl\nggml\n"} {
		require.Regexp(t, offered, outcomeOf(t, installedTacho(t, prefix, strings.Split("__complete "+typed, " ")...), "").stdout)
	}
}

func TestAnInstallationLeavesOutWhatLiesBesideTheExamples(t *testing.T) {
	t.Parallel()
	clone, prefix := t.TempDir(), t.TempDir()
	for _, name := range []string{"bin", "docs", "README.md", "LICENSE"} {
		require.NoError(t, os.Symlink(inRepository(name), filepath.Join(clone, name)))
	}
	succeed(t, exec.Command("cp", "-R", inRepository("configs"), clone))
	writeFile(t, clone+"/configs/tacho.key", "hush")
	writeFile(t, clone+"/configs/mine.hcl", `key "k" { secret = "hush" }`)
	succeed(t, inFolder(clone, exec.Command("configs/package/stage.sh", "bin", prefix)))

	installed := filesIn(t, prefix+"/share/doc/tacho/configs")
	require.NotContains(t, installed, "tacho.key")
	require.NotContains(t, installed, "mine.hcl")
	for _, example := range captures(`\.\./configs/([\w-]+\.\w+)`, readFile(t, inRepository("docs", "guide", "monitoring.md"))) {
		require.Contains(t, installed, example)
	}
	require.Contains(t, installed, "minimal.hcl")
}

func TestMakeDist(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		t.Skip("this test needs dpkg-deb")
	}
	// Without -trimpath, all is compiled already.
	made := strings.Fields(makeTarget(t, "dist", "DIST="+t.TempDir(), "PLATFORMS=linux/"+runtime.GOARCH, "DIST_FLAGS=-ldflags=-s"))
	require.Len(t, made, 2)
	archive, deb, unpacked, root := made[0], made[1], t.TempDir(), t.TempDir()

	succeed(t, exec.Command("tar", "-xf", archive, "-C", unpacked, "--strip-components=1"))
	requireServesFrom(t, unpacked, onEXL3)
	require.Regexp(t, `==== github.com/gin-gonic/gin\n\n.*MIT`, readFile(t, unpacked+"/share/doc/tacho/THIRD-PARTY"))

	succeed(t, exec.Command("dpkg-deb", "--raw-extract", deb, root))
	requireServesFrom(t, root+"/usr", onGGML)
	for _, file := range strings.Fields(readFile(t, root+"/DEBIAN/conffiles")) {
		info, err := os.Stat(root + file)
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o007, "%s may hold secrets", file)
	}
	require.Zero(t, outcomeOf(t, installedTacho(t, root+"/usr", "check", "--config", root+"/etc/tacho/tacho.hcl"), "").code)
	t.Run("unit", func(t *testing.T) {
		if _, err := exec.LookPath("systemd-analyze"); err != nil {
			t.Skip("this test needs systemd-analyze")
		}
		unit := strings.ReplaceAll(readFile(t, root+"/usr/lib/systemd/system/tacho.service"), "=/usr/bin/", "="+root+"/usr/bin/")
		o := outcomeOf(t, exec.Command("systemd-analyze", "verify", "--man=no", writeFile(t, root+"/tacho.service", unit)), "")
		require.Zero(t, o.code, o)
		require.NotContains(t, o.stderr, "tacho.service", "an unknown key is only a warning")
	})
}
