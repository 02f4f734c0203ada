//go:build full

package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// container is a running image. Its root is read-only, as in compose.yaml.
type container struct {
	*server
	containerImage
	// init is the id of its first process, as the host sees it.
	init string
}

var noNetwork = []string{"--net"}

func (i containerImage) start(t *testing.T, flags []string) container {
	c := container{server: spawn(t, i.command("ro", flags, slices.Concat(i.entrypoint, i.cmd)...)).stopWithTest(t).listening(t), containerImage: i}
	c.init = children(t, fmt.Sprint(c.server.cmd.Process.Pid))[0]
	t.Cleanup(func() { c.terminate(t) })
	return c
}

func children(t *testing.T, pid string) []string {
	return strings.Fields(readFile(t, "/proc/"+pid+"/task/"+pid+"/children"))
}

// terminate does what "docker stop" does, and requires a clean exit.
func (c container) terminate(t *testing.T) {
	select {
	case <-c.exited:
		return
	default:
		require.NoError(t, syscall.Kill(int(number(t, c.init)), syscall.SIGTERM))
	}
	c.until(t, "its end", func() bool {
		select {
		case <-c.exited:
			return true
		default:
			return false
		}
	})
	require.Zero(t, c.server.cmd.ProcessState.ExitCode())
}

func (c container) exec(command ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--target", c.init, "--mount", "--pid", "--net"}, c.inside(command...)...)...)
}

func (c container) passesHealthCheck(t *testing.T) container {
	c.until(t, "the health check passes", func() bool { return c.exec(c.health...).Run() == nil })
	return c
}

func (c container) requireChats(t *testing.T, flags ...string) {
	o := outcomeOf(t, c.exec(append([]string{"tacho", "chat", "--api-key", "hush"}, flags...)...), "What is the capital of France?")
	require.Zero(t, o.code, o)
	require.Regexp(t, `\pL`, o.stdout)
	require.Regexp(t, `reply [1-9]\d* tok`, o.stderr)
	t.Log(o.stdout, o.stderr)
}

// emptyFolder is for the image's user, and hides what the image has at its mount point.
func emptyFolder(t *testing.T) string {
	folder := t.TempDir()
	require.NoError(t, os.Chown(folder, 1000, 1000))
	return folder
}

func (i containerImage) onVolume(folder string) containerImage {
	return i.mount(folder + ":" + i.volume + ":rw")
}

// newVolume begins as a copy of the image's folder, as an engine's does.
func (i containerImage) newVolume(t *testing.T) string {
	folder := filepath.Join(t.TempDir(), "volume")
	succeed(t, exec.Command("cp", "-a", i.root+i.volume, folder))
	return folder
}

// hubWithTheTestModel starts a mock hub that serves the test model as org/repo.
func hubWithTheTestModel(t *testing.T) *fakeHub {
	files := map[string]string{}
	for _, name := range []string{"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"} {
		files[name] = readFile(t, filepath.Join(modelFolder(t), name))
	}
	return newFakeHub(t, map[string]map[string]string{"main": files})
}

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// TestContainers needs no container engine. It cannot build the target cuda, whose runtime only GitHub has.
func TestContainers(t *testing.T) {
	const key = "TACHO_KEY__MAIN__SECRET=hush"
	hub := hubWithTheTestModel(t)
	debian := bareDebian(t, "trixie").with("HF_ENDPOINT=" + hub.url)
	b := &builder{context: buildContext(t), stages: map[string][]string{}, args: map[string]string{"RUNTIME": "debian"}, images: map[string]containerImage{
		"docker.io/library/debian:trixie-slim": debian, "docker.io/library/golang:1-trixie": withGo(t, debian),
	}}
	b.read(readFile(t, inRepository("configs", "container", "Containerfile")))
	cpu := b.build(t, "cpu")

	t.Run("without a key it says how to give one", func(t *testing.T) {
		keyless := cpu.with("TACHO_SOURCE=org/repo").onVolume(cpu.newVolume(t))
		require.Contains(t, exitWith(t, 1, keyless.command("ro", noNetwork, slices.Concat(cpu.entrypoint, cpu.cmd)...)), "TACHO_KEY__MAIN__SECRET")
	})

	t.Run("the image has the licences, and none of the clone's configs", func(t *testing.T) {
		require.FileExists(t, cpu.root+"/usr/local/share/doc/tacho/THIRD-PARTY")
		require.NoDirExists(t, cpu.root+"/usr/local/share/doc/tacho/configs")
	})

	t.Run("a first download, and then no network", func(t *testing.T) {
		served := cpu.with(key, "TACHO_SOURCE=org/repo").onVolume(cpu.newVolume(t))
		hub.limit.Store(new(`"api";r=0;t=600`))
		defer hub.limit.Store(nil)
		c := served.with("TACHO_LISTEN="+unusedAddress(t)).start(t, nil)
		c.await(t, "wait=10m0s")
		require.Contains(t, exitWith(t, 1, c.exec(c.health...)), "loading")
		c.terminate(t)
		served.with("TACHO_LISTEN="+unusedAddress(t)).start(t, nil).passesHealthCheck(t).terminate(t)

		c = served.start(t, noNetwork).passesHealthCheck(t)
		c.requireChats(t)
		require.NotContains(t, c.log(), "converting")
		server := children(t, c.init)[0]
		require.Regexp(t, `Uid:\s+1000\s`, readFile(t, "/proc/"+server+"/status"))
		require.Contains(t, exitWith(t, 1, c.exec("touch", "/opt/huggingface/file")), "Read-only")

		succeed(t, c.exec("sh", "-c", "sleep 0.2 >/dev/null 2>&1 &"))
		c.until(t, "the orphan is reaped", func() bool { return len(children(t, c.init)) == 1 })

		// This client is outside, as the end of process 1 kills all that is inside.
		client := spawn(t, exec.Command("nsenter", "--target", c.init, "--net", "curl", "-sN", "--noproxy", "*", "-H", "X-Api-Key: hush",
			"http://127.0.0.1:8080"+completionsRoute, "-d", `{"prompt": "a", "max_tokens": 300, "ignore_eos": true, "stream": true}`)).stopWithTest(t)
		client.await(t, "data: ")
		c.terminate(t)
		client.await(t, `(?s)"finish_reason":"length".*\[DONE\]`)
	})

	t.Run("the guide's image with a model in it", func(t *testing.T) {
		recipe := captures("(?s)```dockerfile\n(.*?)```", readFile(t, inRepository("docs", "guide", "containers.md")))[0]
		b.images["tacho"] = cpu
		b.read(strings.Replace(recipe, "ibm-granite/granite-4.0-350m", "org/repo", 1))
		baked := b.build(t, "").with(key)

		c := baked.onVolume(baked.newVolume(t)).start(t, noNetwork).passesHealthCheck(t)
		c.requireChats(t)
		require.NotContains(t, c.log(), "converting")
		c.terminate(t)

		// A folder of the host hides the conversion, and its owner has no name in the image.
		folder := t.TempDir()
		require.NoError(t, os.Chown(folder, 1234, 1234))
		baked.user = "1234:1234"
		baked.onVolume(folder).start(t, noNetwork).passesHealthCheck(t).requireChats(t)
	})

	// A config and a model, as an operator would mount them.
	mounted := emptyFolder(t)
	issueCertificate(t, mounted+"/tls.pem")
	require.NoError(t, os.Chown(mounted+"/tls.pem", 1000, 1000))
	succeed(t, exec.Command("cp", "-RL", modelFolder(t), mounted+"/smol"))
	configure := func(i containerImage, hcl string) containerImage {
		require.NoError(t, os.WriteFile(mounted+"/tacho.hcl", []byte(hcl), 0o644))
		return i.with(key, "TACHO_CONFIG=/etc/tacho/tacho.hcl").mount(mounted + ":/etc/tacho:ro")
	}
	const model = "model \"smol\" {\n source = \"./smol\"\n preload = true\n context = 256\n defaults { max_tokens = 3 }\n}\n"

	t.Run("a config with TLS, at another address", func(t *testing.T) {
		served := configure(cpu, model+"tls {\n cert = \"tls.pem\"\n key = \"tls.pem\"\n}").onVolume(emptyFolder(t))
		for _, address := range []string{":9000", "[::]:9001"} {
			c := served.with("TACHO_LISTEN="+address).start(t, noNetwork).passesHealthCheck(t)
			require.NoError(t, syscall.Kill(int(number(t, c.init)), syscall.SIGHUP))
			c.await(t, "reloaded the config")
			require.NotContains(t, c.log(), "handshake")
			c.terminate(t)
		}
	})

	t.Run("a folder of models", func(t *testing.T) {
		served := cpu.with(key, "TACHO_MODELS_DIR=/models").mount(mounted + ":/models:ro").onVolume(emptyFolder(t))
		served.start(t, noNetwork).passesHealthCheck(t).requireChats(t, "--model", "smol")
	})

	t.Run("vulkan, on Mesa's software device", func(t *testing.T) {
		served := configure(b.build(t, "vulkan"), model).onVolume(emptyFolder(t))
		c := served.start(t, noNetwork).passesHealthCheck(t)
		c.await(t, `ready: .*device="CPU`)
		c.terminate(t)

		c = served.with("GGML_VK_VISIBLE_DEVICES=0").start(t, noNetwork).passesHealthCheck(t)
		c.await(t, `ready: .*device="Vulkan0 \(llvmpipe`)
		c.requireChats(t)
	})

	t.Run("the .deb", func(t *testing.T) {
		system := debian.clone(t).mount(b.build(t, "build").root + "/src/dist:/mnt:ro")
		succeed(t, system.shell("apt-get install -y --no-install-recommends $(dpkg-deb --field /mnt/*.deb Depends | tr -d ,) && dpkg --install /mnt/*.deb"))
		require.Equal(t, "root:tacho 640\n", succeed(t, system.shell("stat -c '%U:%G %a' /etc/tacho/tacho.hcl")))
		succeed(t, system.shell(`sed -i 's|source = .*|source = "org/repo"|' /etc/tacho/tacho.hcl && dpkg --install /mnt/*.deb >/dev/null`))

		// There is no systemd here, so this follows the unit's lines.
		unit := readFile(t, system.root+"/usr/lib/systemd/system/tacho.service")
		setting := func(name string) string {
			return strings.ReplaceAll(captures(`(?m)^`+name+`=(.*)`, unit)[0], "%S", "/var/lib")
		}
		service := system.with(setting("Environment"), "HOME=/var/lib/tacho", "TACHO_GGML_RUNTIME=debian")
		service.user, service.workdir, service.cmd = setting("User"), setting("WorkingDirectory"), strings.Fields(setting("ExecStart"))
		succeed(t, service.shell("tacho pull --prepare --config /etc/tacho/tacho.hcl && tacho doctor --config /etc/tacho/tacho.hcl"))
		c := service.mount(system.root+"/var/lib/tacho:/var/lib/tacho:rw").start(t, noNetwork)
		c.requireChats(t)
		require.NotRegexp(t, "converting|installing", c.log())
		c.terminate(t)

		succeed(t, system.shell("dpkg --purge tacho"))
		left := succeed(t, system.shell("find /etc /usr -name '*tacho*' && cat /var/lib/dpkg/statoverride"))
		require.NotContains(t, left, "tacho")
		require.DirExists(t, system.root+"/var/lib/tacho/plugins", "the data stays")
	})
}
