//go:build full

package integration

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// containerImage is a folder that stands in for an image, with the settings from its Containerfile.
type containerImage struct {
	root, user, workdir string
	env                 map[string]string
	// mounts are FROM:TO:MODE, as enter-root.sh takes them.
	mounts                  []string
	entrypoint, cmd, health []string
	volume                  string
}

// with returns the same files under more variables, each as NAME=value.
func (i containerImage) with(variables ...string) containerImage {
	i.env = maps.Clone(i.env)
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		i.env[name] = value
	}
	return i
}

func (i containerImage) mount(mounts ...string) containerImage {
	i.mounts = slices.Concat(i.mounts, mounts)
	return i
}

func (i containerImage) clone(t *testing.T) containerImage {
	root := filepath.Join(t.TempDir(), "root")
	succeed(t, exec.Command("cp", "-a", i.root, root))
	i.root = root
	return i.with()
}

// inside returns the arguments that run a command in the root, as the image's user and with only its variables.
func (i containerImage) inside(command ...string) []string {
	words := []string{"chroot", "--userspec=" + i.user, i.root, "env", "--ignore-environment", "--chdir=" + i.workdir}
	for name, value := range i.env {
		words = append(words, name+"="+value)
	}
	return append(words, command...)
}

// command runs as process 1. The mode of the root is rw or ro, and the flags are unshare's.
func (i containerImage) command(mode string, flags []string, command ...string) *exec.Cmd {
	return exec.Command("unshare", slices.Concat([]string{"--mount", "--pid", "--fork", "--kill-child"}, flags,
		[]string{inRepository("integration", "testdata", "enter-root.sh"), i.root, mode}, i.mounts, []string{"--"}, i.inside(command...))...)
}

func (i containerImage) shell(script string) *exec.Cmd {
	return i.command("rw", nil, "/bin/sh", "-c", script)
}

// bareDebian makes a minimal root with debootstrap, as Debian's own images are made. It reaches the mirror as this machine's apt does.
func bareDebian(t *testing.T, suite string) containerImage {
	if _, err := exec.LookPath("debootstrap"); err != nil || os.Geteuid() != 0 {
		t.Skip("this test needs root and debootstrap")
	}
	root := filepath.Join(t.TempDir(), "root")
	succeed(t, exec.Command("unshare", "--mount", "debootstrap", "--variant=minbase", suite, root))
	settings := succeed(t, exec.Command("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::Check-Valid-Until", "Acquire::Check-Date"))
	require.NoError(t, os.WriteFile(root+"/etc/apt/apt.conf.d/99host", []byte(settings), 0o644))
	return containerImage{root: root, user: "0:0", workdir: "/", env: map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}}
}

// withGo stands in for the image golang. It borrows this machine's toolchain and caches, so it downloads no module.
func withGo(t *testing.T, debian containerImage) containerImage {
	paths := strings.Split(strings.TrimSpace(succeed(t, exec.Command("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"))), "\n")
	goroot, modules, cache := paths[0], paths[1], paths[2]
	golang := debian.clone(t).with("PATH="+goroot+"/bin:"+debian.env["PATH"], "HOME=/root", "GOMODCACHE="+modules, "GOCACHE="+cache, "GOPROXY=off")
	succeed(t, golang.shell("apt-get install -y --no-install-recommends make"))
	return golang.mount(modules+":"+modules+":ro", goroot+":"+goroot+":ro", cache+":"+cache+":rw")
}

// buildContext copies what .dockerignore lets in. That must exclude all, and then name what it wants.
// Only their owner can read the files, as in a clone that was made under umask 077.
func buildContext(t *testing.T) string {
	patterns := captures(`(?m)^([^#\n].*)`, readFile(t, inRepository(".dockerignore")))
	require.Equal(t, "*", patterns[0])
	context := t.TempDir()
	for _, pattern := range patterns[1:] {
		glob, wanted := strings.CutPrefix(pattern, "!")
		names, _ := fs.Glob(os.DirFS(inRepository()), glob)
		require.True(t, wanted && len(names) > 0, "this test cannot follow the pattern %s", pattern)
		succeed(t, inFolder(inRepository(), exec.Command("cp", slices.Concat([]string{"-a", "--parents"}, names, []string{context})...)))
	}
	succeed(t, exec.Command("chmod", "-R", "go=", context))
	return context
}

// builder interprets Containerfiles, and fails on any instruction that it does not know.
type builder struct {
	context string
	// stages has each stage's instructions, starting with its FROM.
	stages map[string][]string
	// images has the base images and the stages that are built.
	images map[string]containerImage
	// args are those of --build-arg.
	args map[string]string
}

func (b *builder) read(containerfile string) {
	var stage string
	for _, line := range captures(`(?m)^([^#\n].*)`, strings.ReplaceAll(containerfile, "\\\n", "")) {
		if from := regexp.MustCompile(`^FROM \S+(?: AS (\S+))?$`).FindStringSubmatch(line); from != nil {
			stage = from[1]
			b.stages[stage] = nil
		}
		b.stages[stage] = append(b.stages[stage], line)
	}
}

// build returns a stage. The one without a name is "".
func (b *builder) build(t *testing.T, stage string) containerImage {
	if built, ok := b.images[stage]; ok {
		return built
	}
	require.Contains(t, b.stages, stage)
	var (
		i    containerImage
		args []string
	)
	list := func(text string) (words []string) {
		require.NoError(t, json.Unmarshal([]byte(text), &words), "only the exec form passes signals on")
		return words
	}
	for _, line := range b.stages[stage] {
		t.Log(line)
		instruction, rest, _ := strings.Cut(line, " ")
		switch words := strings.Fields(rest); instruction {
		case "FROM":
			i = b.build(t, words[0]).clone(t)
		case "ARG":
			name, value, _ := strings.Cut(rest, "=")
			if given, ok := b.args[name]; ok {
				value = given
			}
			args = append(args, name+"="+strings.Trim(value, `"`))
		case "ENV":
			require.NotRegexp(t, `["'$]`, rest)
			i = i.with(words...)
		case "RUN":
			succeed(t, i.with(args...).shell(rest))
		case "COPY":
			b.copy(t, i, words)
		case "WORKDIR":
			i.workdir = rest
			require.NoError(t, os.MkdirAll(i.root+rest, 0o755))
		case "USER":
			i.user = rest
		case "VOLUME":
			i.volume = rest
		case "HEALTHCHECK":
			_, command, _ := strings.Cut(rest, "CMD ")
			i.health = list(command)
		case "ENTRYPOINT":
			i.entrypoint = list(rest)
		case "CMD":
			i.cmd = list(rest)
		case "EXPOSE":
			require.True(t, strings.HasSuffix(i.env["TACHO_LISTEN"], ":"+rest))
		default:
			t.Fatal("this test cannot follow:", line)
		}
	}
	b.images[stage] = i
	return i
}

// copy takes a folder as its destination. Of a source that is a folder, it copies the content.
func (b *builder) copy(t *testing.T, to containerImage, words []string) {
	from := b.context
	if stage, ok := strings.CutPrefix(words[0], "--from="); ok {
		from, words = b.build(t, stage).root, words[1:]
	}
	mode, setsMode := strings.CutPrefix(words[0], "--chmod=")
	if setsMode {
		words = words[1:]
	}
	folder := words[len(words)-1]
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(to.workdir, folder)
	}
	require.NoError(t, os.MkdirAll(to.root+folder, 0o755))
	for _, source := range words[:len(words)-1] {
		source = filepath.Join(from, source)
		info, err := os.Stat(source)
		require.NoError(t, err)
		if info.IsDir() {
			source += "/."
		}
		succeed(t, exec.Command("cp", "-R", source, to.root+folder))
		if setsMode {
			succeed(t, exec.Command("chmod", mode, filepath.Join(to.root, folder, info.Name())))
		}
	}
}
