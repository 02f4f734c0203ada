package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// TestMain lets the test binary stand in for a server.
func TestMain(m *testing.M) {
	if addr := os.Getenv("BENCH_FAKE_ADDR"); addr != "" {
		fakeServer(addr)
		return
	}
	m.Run()
}

// fakeServer prints what happens to it. It is unhealthy when first asked, and outlives its shell.
func fakeServer(addr string) {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	fmt.Println("start")
	if err := os.Mkdir(os.Getenv("BENCH_DIR")+"/kept", 0o700); os.IsExist(err) {
		fmt.Println("found its file")
	}
	asked := make(chan struct{}, 1)
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case asked <- struct{}{}:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Println("healthy")
		}
	})
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Println("request", gjson.GetBytes(body, "messages.0.content").Str[:6])
		if earlier := gjson.GetBytes(body, `messages.#(role=="assistant").content`); earlier.Exists() {
			fmt.Println("replied", earlier)
		}
		if os.Getenv("BENCH_FAKE_HANG") != "" {
			<-r.Context().Done()
		}
		answer(w, gjson.GetBytes(body, "max_tokens").Int())
	})
	go func() { panic(http.ListenAndServe(addr, nil)) }()
	<-term
	time.Sleep(100 * time.Millisecond)
	fmt.Println("stop")
}

// fakeCommand returns a free URL, a command that serves it, and a reader of that server's log.
func fakeCommand(t *testing.T) (url, command string, log func() string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr := listener.Addr().String()
	require.NoError(t, listener.Close())
	self, err := os.Executable()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "log")
	return "http://" + addr, fmt.Sprintf("BENCH_FAKE_ADDR=%s '%s' >>'%s' 2>&1; true", addr, self, path), func() string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
}

const oneLife = "start\nhealthy\nrequest 000000\nstop\n"

func TestEachRunGetsAFreshServer(t *testing.T) {
	url, command, log := fakeCommand(t)
	_, err := execute(t.Context(), "--url", url, "--start", command, "--url", url, "--start", command, "--workload", "single", "--runs", "2")
	require.NoError(t, err)
	require.Equal(t, strings.Repeat(oneLife, 4), log())
}

func TestInterruptStopsTheServer(t *testing.T) {
	url, command, log := fakeCommand(t)
	done := make(chan error)
	go func() {
		_, err := execute(t.Context(), "--url", url, "--start", "BENCH_FAKE_HANG=1 "+command, "--workload", "single")
		done <- err
	}()
	require.Eventually(t, func() bool { return strings.Contains(log(), "request") }, time.Minute, 10*time.Millisecond)
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
	require.ErrorContains(t, <-done, "interrupt")
	require.Equal(t, oneLife, log())
}

func TestFailedStartShowsTheOutput(t *testing.T) {
	url, _, _ := fakeCommand(t)
	_, err := execute(t.Context(), "--url", url, "--start", "echo no such model >&2; exit 3")
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "no such model")
}

func TestStubbornServerIsKilled(t *testing.T) {
	p, err := startProcess("trap '' TERM; echo ready; sleep 600; true")
	require.NoError(t, err)
	defer p.output.Close()
	require.Eventually(t, func() bool { return p.tail() == "ready" }, time.Minute, 10*time.Millisecond)
	require.NoError(t, p.stop(time.Millisecond))
	require.Equal(t, "signal: killed", p.cmd.ProcessState.String())
}
