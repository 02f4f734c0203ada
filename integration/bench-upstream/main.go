// Command bench-upstream measures the upstream engine on loopback. docs/reference/upstream.md describes the method.
// Run it from the repository's root, after make build:
//
//	go run ./integration/bench-upstream [latency] [relay] [routing]
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: streams}}

func main() {
	parts := os.Args[1:]
	if len(parts) == 2 && parts[0] == "mock" {
		log.Fatal(serveMock(parts[1]))
	} else if len(parts) == 0 {
		parts = []string{"latency", "relay", "routing"}
	}
	for _, part := range parts {
		if err := measure(part); err != nil {
			log.Fatalf("%s: %v", part, err)
		}
	}
}

func measure(part string) error {
	run, ok := map[string]func(*rig) error{"latency": latency, "relay": relay, "routing": routing}[part]
	if !ok {
		return errors.New("choose among latency, relay and routing")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	r := &rig{ctx: ctx}
	defer r.stop()
	return run(r)
}

// rig owns the servers of one measurement.
type rig struct {
	ctx     context.Context
	running []*exec.Cmd
}

// start runs a server, with ADDRESS in its arguments replaced by a free one, and waits until it is healthy.
func (r *rig) start(program string, args ...string) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_ = listener.Close()
	cmd := exec.Command(program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "ADDRESS", listener.Addr().String()))
	}
	output, err := os.CreateTemp("", "bench-upstream-")
	if err != nil {
		return "", err
	}
	defer os.Remove(output.Name())
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return "", err
	}
	r.running, url = append(r.running, cmd), "http://"+listener.Addr().String()
	for deadline := time.Now().Add(3 * time.Minute); r.ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if response, err := client.Get(url + "/health"); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return url, nil
		}
	}
	printed, _ := os.ReadFile(output.Name())
	return "", fmt.Errorf("%s did not start:\n%s", program, printed)
}

// front starts a Tacho before the upstreams.
func (r *rig) front(routing string, upstreams ...string) (url string, err error) {
	config, err := os.CreateTemp("", "bench-upstream-*.hcl")
	if err != nil {
		return "", err
	}
	defer os.Remove(config.Name())
	defer config.Close()
	urls, _ := json.Marshal(upstreams)
	fmt.Fprintf(config, "model \"m\" {\nengine = \"upstream\"\npreload = true\noptions {\nurls = %s\nrouting = %q\n}\n}\n", urls, routing)
	return r.start("bin/tacho", "serve", "--config", config.Name(), "--listen", "ADDRESS")
}

func (r *rig) stop() {
	for _, cmd := range r.running {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	r.running = nil
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// chat streams a reply, and gives each of its lines to use.
func (r *rig) chat(url string, messages []message, tokens int, use func(line []byte)) error {
	body, _ := json.Marshal(map[string]any{
		"messages": messages, "max_tokens": tokens, "temperature": 0, "ignore_eos": true,
		"stream": true, "stream_options": map[string]bool{"include_usage": true},
	})
	request, err := http.NewRequestWithContext(r.ctx, http.MethodPost, url+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines, finished := bufio.NewScanner(response.Body), false
	for lines.Scan() {
		use(lines.Bytes())
		finished = finished || bytes.Contains(lines.Bytes(), []byte(`"finish_reason":"length"`))
	}
	if !finished {
		return errors.Join(fmt.Errorf("a reply with status %d did not finish", response.StatusCode), lines.Err())
	}
	return lines.Err()
}
