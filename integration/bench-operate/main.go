// Command bench-operate measures the server's own costs on loopback, with an engine that costs nothing.
// Run it from the repository's root, after make build:
//
//	go run ./integration/bench-operate [COMPARISON...]
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var comparisons = map[string]func(*rig) error{"swap": swap, "requests": requests, "streams": streams}

func main() {
	if os.Getenv("TACHO_PLUGIN") != "" {
		serveFreeEngine()
		return
	}
	names := os.Args[1:]
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(comparisons))
	}
	for _, name := range names {
		if err := measure(name); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

func measure(name string) error {
	run, ok := comparisons[name]
	if !ok {
		return fmt.Errorf("choose among %v", slices.Sorted(maps.Keys(comparisons)))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "bench-operate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r := &rig{ctx: ctx, dir: dir, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}}
	defer r.stop()
	return run(r)
}

// rig owns the server of one measurement. Its data and its log are in dir.
type rig struct {
	ctx    context.Context
	dir    string
	client *http.Client
	server *exec.Cmd
	url    string
}

// serve starts Tacho on a config, which can use the engine "free", and waits until it is healthy.
func (r *rig) serve(hcl string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config := filepath.Join(r.dir, "tacho.hcl")
	if err := os.WriteFile(config, fmt.Appendf(nil, "%s\nengine \"free\" { command = [%q] }\n", hcl, self), 0o600); err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(r.dir, "log"))
	if err != nil {
		return err
	}
	defer output.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_ = listener.Close()
	server := exec.Command("bin/tacho", "serve", "--config", config, "--listen", listener.Addr().String(), "--set", "data_dir="+r.dir)
	server.Stdout, server.Stderr = output, output
	if err := server.Start(); err != nil {
		return err
	}
	r.server, r.url = server, "http://"+listener.Addr().String()
	for deadline := time.Now().Add(time.Minute); r.ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if response, err := r.client.Get(r.url + "/health"); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return nil
		}
	}
	printed, _ := os.ReadFile(output.Name())
	return fmt.Errorf("the server did not start:\n%s", printed)
}

func (r *rig) stop() {
	if r.server != nil {
		_ = r.server.Process.Signal(syscall.SIGTERM)
		_ = r.server.Wait()
	}
}

// do returns the body of a reply whose status is 200.
func (r *rig) do(method, route, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(r.ctx, method, r.url+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.Join(err, fmt.Errorf("status %d: %s", response.StatusCode, bytes.TrimSpace(reply)))
	}
	return reply, err
}
