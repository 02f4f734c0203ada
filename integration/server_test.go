package integration

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds every wait. It is far above what anything takes, so that no test depends on speed.
const patience = 5 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("TACHO_PLUGIN") != "" {
		serveScriptedEngine()
		return
	}
	var err error
	if scratch, err = os.MkdirTemp("", "tacho-integration-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
	for _, on := range setups {
		if on.sharedServer != nil {
			on.sharedServer.stop()
		}
	}
}

func inRepository(path ...string) string {
	absolute, _ := filepath.Abs(filepath.Join(append([]string{".."}, path...)...))
	return absolute
}

func modelFolder(t *testing.T) string {
	folder := os.Getenv("TACHO_TEST_MODEL")
	if folder == "" {
		t.Skip("TACHO_TEST_MODEL must name the folder of HuggingFaceTB/SmolLM2-135M-Instruct; make test sets it")
	}
	return folder
}

// tacho prepares the binary to run with none of the developer's own settings.
func tacho(t *testing.T, args ...string) *exec.Cmd {
	modelFolder(t)
	cmd := exec.Command(inRepository("bin", "tacho"), args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "TACHO_") || strings.HasPrefix(variable, "TACHO_GGML_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+inRepository(".cache", "data"), "TACHO_LISTEN=127.0.0.1:0", "HF_HUB_OFFLINE=1")
	return cmd
}

func writeFile(t *testing.T, path, content string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

type server struct {
	url    string
	cmd    *exec.Cmd
	exited chan struct{}
	// client is nil for the default one.
	client *http.Client

	mu     sync.Mutex
	output bytes.Buffer
}

func (s *server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(p)
}

func (s *server) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

func spawn(t *testing.T, cmd *exec.Cmd) *server {
	s := &server{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s, s, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(s.exited)
	}()
	return s
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(10 * time.Second):
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// own stops the server with the test, and shows its log if the test failed.
func (s *server) own(t *testing.T) *server {
	t.Cleanup(func() {
		if s.stop(); t.Failed() {
			log := s.log()
			t.Log(log[max(len(log)-100_000, 0):])
		}
	})
	return s
}

func (s *server) until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		select {
		case <-s.exited:
			require.True(t, done(), "the server ended before %s:\n%s", what, s.log())
		default:
			require.True(t, time.Now().Before(deadline), "waiting for %s", what)
		}
	}
}

// await waits for a match in the log, and returns its last group.
func (s *server) await(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	expression := regexp.MustCompile(pattern)
	s.until(t, pattern, func() bool {
		match = expression.FindStringSubmatch(s.log())
		return match != nil
	})
	return match[len(match)-1]
}

func (s *server) listening(t *testing.T) *server {
	s.url = s.await(t, `listening(?:: url=|".*"url":")([^\s"]+)["\n]`)
	return s
}

func (s *server) healthy(t *testing.T) *server {
	s.until(t, "it is healthy", func() bool {
		response, err := http.Get(s.url + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return s
}

// serveConfig returns once the server listens. The config can use the engine "scripted".
func serveConfig(t *testing.T, hcl string) *server {
	return spawn(t, tacho(t, "serve", "--config", writeConfig(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))).own(t).listening(t)
}

func writeConfig(t *testing.T, path, hcl string) string {
	self, err := os.Executable()
	require.NoError(t, err)
	return writeFile(t, path, hcl+fmt.Sprintf("\nengine \"scripted\" { command = [%q] }\n", self))
}

// reload gives the server another config, and returns the log from where it says what came of it.
func (s *server) reload(t *testing.T, hcl string) string {
	t.Helper()
	writeConfig(t, s.cmd.Args[slices.Index(s.cmd.Args, "--config")+1], hcl)
	outcome, before := regexp.MustCompile(`(reloaded the config|the config was not reloaded)(?s:.*)`), len(s.log())
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGHUP))
	s.until(t, "the reload", func() bool { return outcome.MatchString(s.log()[before:]) })
	return outcome.FindString(s.log()[before:])
}

// record returns the fields of a request's log line.
func (s *server) record(t *testing.T, pattern string) map[string]string {
	t.Helper()
	fields := map[string]string{}
	for _, match := range regexp.MustCompile(`(\w+)=("[^"]*"|\S+)`).FindAllStringSubmatch(s.await(t, `request: (.*`+pattern+`.*)\n`), -1) {
		fields[match[1]] = match[2]
	}
	return fields
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return n
}

// metric returns one series, such as `name{model="smol"}`, or 0 if there is none.
func (s *server) metric(t *testing.T, series string) float64 {
	for line := range strings.Lines(s.get(t, "/metrics").text) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return number(t, strings.TrimSpace(value))
		}
	}
	return 0
}

func (s *server) awaitInFlight(t *testing.T, model string, n float64) {
	s.until(t, fmt.Sprint(n, " requests in flight"), func() bool {
		label := fmt.Sprintf("{model=%q}", model)
		return s.metric(t, "llamacpp:requests_processing"+label)+s.metric(t, "llamacpp:requests_deferred"+label) == n
	})
}

// engines returns the ids of the server's child processes.
func (s *server) engines(t *testing.T) (ids []int) {
	for id, p := range processes(t) {
		if p.parent == s.cmd.Process.Pid {
			ids = append(ids, id)
		}
	}
	return ids
}

// stall keeps the engine stopped, apart from a moment every few seconds, so that it is not killed as hung.
func (s *server) stall(t *testing.T) (resume func()) {
	engine := s.engines(t)[0]
	ctx, cancel := context.WithCancel(t.Context())
	var stalling sync.WaitGroup
	stalling.Go(func() {
		for ctx.Err() == nil {
			_ = syscall.Kill(engine, syscall.SIGSTOP)
			select {
			case <-time.After(3 * time.Second):
			case <-ctx.Done():
			}
			_ = syscall.Kill(engine, syscall.SIGCONT)
			// Its answer shows that it has run.
			if response, err := s.send(ctx, http.MethodPost, "/tokenize", object{"content": "a"}); err == nil {
				_ = response.Body.Close()
			}
		}
	})
	return func() {
		cancel()
		stalling.Wait()
	}
}

type process struct {
	parent int
	zombie bool
}

// processes lists those that are running.
func processes(t *testing.T) map[int]process {
	all := allProcesses(t)
	maps.DeleteFunc(all, func(_ int, p process) bool { return p.zombie })
	return all
}

func allProcesses(t *testing.T) map[int]process {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(t, err)
	if len(stats) == 0 {
		t.Skip("this test reads /proc")
	}
	all := map[int]process{}
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			all[int(number(t, filepath.Base(filepath.Dir(path))))] = process{int(number(t, fields[1])), fields[0] == "Z"}
		}
	}
	return all
}

func awaitGone(t *testing.T, ids []int) {
	require.NotEmpty(t, ids)
	require.Eventually(t, func() bool {
		running := processes(t)
		for _, id := range ids {
			if _, ok := running[id]; ok {
				return false
			}
		}
		return true
	}, 10*time.Second, 50*time.Millisecond)
}
