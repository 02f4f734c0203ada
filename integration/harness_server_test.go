package integration

import (
	"bytes"
	"fmt"
	"log"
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

// waitLimit bounds every wait. It is far above what anything takes, so that no test depends on speed.
const waitLimit = 5 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("TACHO_PLUGIN") != "" {
		serveScriptedEngine()
		return
	}
	buildBinaries()
	var err error
	if scratch, err = os.MkdirTemp("", "tacho-integration-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
	for _, on := range []*setup{onGGML, onEXL, onEXL3, onF16, onGranite, onSmolLM3} {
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

// modelOnHub returns the test model's name on the hub, at the commit that make test pulled. Its folder is named after that commit.
func modelOnHub(t *testing.T) string {
	return "HuggingFaceTB/SmolLM2-135M-Instruct@" + filepath.Base(modelFolder(t))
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
	// client is nil to use http.DefaultClient.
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
	case <-time.After(time.Minute):
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// stopWithTest stops the server when the test ends, and shows its log if the test failed.
func (s *server) stopWithTest(t *testing.T) *server {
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
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(20 * time.Millisecond) {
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

// awaitCount waits until the log has the text exactly n times. A log line can come later than its request's reply.
func (s *server) awaitCount(t *testing.T, text string, n int) {
	t.Helper()
	s.until(t, text, func() bool { return strings.Count(s.log(), text) >= n })
	require.Equal(t, n, strings.Count(s.log(), text), text)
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
	return spawn(t, tacho(t, "serve", "--config", writeConfig(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))).stopWithTest(t).listening(t)
}

// serveIn is like serveConfig, but uses that data_dir.
func serveIn(t *testing.T, dataDir, hcl string) *server {
	cmd := tacho(t, "serve", "--config", writeConfig(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+dataDir)
	return spawn(t, cmd).stopWithTest(t).listening(t)
}

func writeConfig(t *testing.T, path, hcl string) string {
	self, err := os.Executable()
	require.NoError(t, err)
	return writeFile(t, path, hcl+fmt.Sprintf("\nengine \"scripted\" { command = [%q] }\n", self))
}

// reload gives the server another config, and returns the log from the line that reports the outcome.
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

// metric adds up series such as `name{model="smol"}`. An absent one counts as 0.
func (s *server) metric(t *testing.T, series ...string) (sum float64) {
	// All the series come from one scrape, since a request can move from one to another between scrapes.
	for line := range strings.Lines(s.get(t, "/metrics").text) {
		for _, name := range series {
			if value, ok := strings.CutPrefix(line, name+" "); ok {
				sum += number(t, strings.TrimSpace(value))
			}
		}
	}
	return sum
}

func (s *server) awaitInFlight(t *testing.T, model string, n float64) {
	s.until(t, fmt.Sprint(n, " requests in flight"), func() bool {
		label := fmt.Sprintf("{model=%q}", model)
		return s.metric(t, "llamacpp:requests_processing"+label, "llamacpp:requests_deferred"+label) == n
	})
}
