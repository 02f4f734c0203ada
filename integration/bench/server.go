package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	tachoProgram = "bin/tacho"
	peerTools    = ".cache/peer/bin/"
	// timeout bounds a server's start and each request, so that a hung server fails only its own benchmark.
	timeout = 15 * time.Minute
)

// noDrafts are Tacho's settings for decoding as the peers do by default.
var noDrafts = []string{"draft.ngram=false", "draft.mtp=false"}

// recipe is how to start a server.
type recipe struct {
	name, url string
	args      []string
	// env has variables beyond this program's own.
	env []string
	// noKeepAlive gives each request a new connection.
	noKeepAlive bool
}

var lastPort = 18079

// freePort avoids a port that a server has just left, in this run or the one before. ik_llama.cpp cannot listen on
// one, as it does not set SO_REUSEADDR.
func freePort() string {
	noReuse := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 0)) })
	}}
	for {
		lastPort++
		if listener, err := noReuse.Listen(interrupted, "tcp", fmt.Sprint("127.0.0.1:", lastPort)); err == nil {
			_ = listener.Close()
			return strconv.Itoa(lastPort)
		} else if lastPort == 1<<15 {
			check(err)
		}
	}
}

// tacho serves a model on the chosen threads, with those --set values.
func tacho(source string, settings ...string) recipe {
	args := []string{source}
	for _, setting := range append([]string{fmt.Sprint("options.threads=", threads)}, settings...) {
		args = append(args, "--set", setting)
	}
	return tachoServe(args...)
}

func tachoWithConfig(hcl string) recipe { return tachoServe("--config", scratchFile("*.hcl", hcl)) }

func tachoServe(args ...string) recipe {
	address := "127.0.0.1:" + freePort()
	return recipe{name: "tacho", url: "http://" + address, args: slices.Concat([]string{tachoProgram, "serve", "--listen", address}, args)}
}

// llama is llama-server. Its name has the flags, but not those in quiet, which all of a benchmark's peers share.
func llama(model, flags string, quiet ...string) recipe {
	r := peer("llama", peerTools+"llama-server", model, flags, quiet)
	// It closes a connection after a stream without saying so, which fails the next request on it.
	r.noKeepAlive = true
	return r
}

// ik is ik_llama.cpp's server. It needs --jinja for the model's own template, and merging tensors never slowed it.
func ik(model, flags string, quiet ...string) recipe {
	return peer("ik", ikServer, model, flags, slices.Concat(quiet, []string{"--jinja", "--log-disable", "-muge", "-mqkv"}))
}

func peer(name, program, model, flags string, quiet []string) recipe {
	port := freePort()
	args := slices.Concat([]string{program, "-m", model, "--port", port, "-t", strconv.Itoa(threads)}, quiet, strings.Fields(flags))
	return recipe{name: name + " " + flags, url: "http://127.0.0.1:" + port, args: args}
}

// available returns the peers that PEERS matches, and says so if ik_llama.cpp is wanted but missing.
func available(all ...recipe) []recipe {
	all = slices.DeleteFunc(all, func(r recipe) bool { return !peers.MatchString(r.name) })
	missing := func(r recipe) bool { return r.args[0] == "" }
	if slices.ContainsFunc(all, missing) {
		printf("The fastest peer, ik_llama.cpp, is left out: build it, and set IK_SERVER to the path of its llama-server.")
	}
	return slices.DeleteFunc(all, missing)
}

func (r recipe) named(name string) recipe {
	r.name = name
	return r
}

// server is a running recipe.
type server struct {
	recipe
	cmd     *exec.Cmd
	exited  chan struct{}
	logFile string
	client  *http.Client
	// secret is the API key that requests carry, if any.
	secret string
}

// start returns once the server is healthy. The caller must stop it.
func (r recipe) start() *server {
	s := &server{recipe: r, cmd: command(r.args...), exited: make(chan struct{}), logFile: scratchFile("*.log", "")}
	s.client = &http.Client{Timeout: timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableKeepAlives: r.noKeepAlive}}
	log := must(os.OpenFile(s.logFile, os.O_WRONLY, 0))
	defer log.Close()
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.Env = log, log, append(os.Environ(), r.env...)
	check(s.cmd.Start())
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	for deadline := time.After(timeout); ; {
		if _, err := s.do(interrupted, http.MethodGet, "/health", nil); err == nil {
			return s
		}
		select {
		case <-s.exited:
			failf("%s did not start:\n%s", r.name, s.log())
		case <-deadline:
			s.stop()
			failf("%s was not healthy after %v:\n%s", r.name, timeout, s.log())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// stop kills the server. None has anything to save, SIGTERM can hang ik_llama.cpp, and Tacho's engines end with their host.
func (s *server) stop() {
	_ = s.cmd.Process.Kill()
	<-s.exited
	s.client.CloseIdleConnections()
}

func (s *server) log() string { return string(must(os.ReadFile(s.logFile))) }

// warmUp pages the weights in.
func (s *server) warmUp() {
	s.post(chatRoute, object{"messages": user("Hi"), "max_tokens": 2, "cache_salt": "warm-up"})
}

// converted returns the GGUF file that Tacho makes from a safetensors source when it first loads it.
func converted(source string) string {
	s := tacho(source).start()
	defer s.stop()
	loaded := regexp.MustCompile(`loaded: .*/([^/]+\.gguf)`)
	// The engine's log can arrive after the server is healthy.
	for range 100 {
		if match := loaded.FindStringSubmatch(s.log()); match != nil {
			return filepath.Join(os.Getenv("TACHO_DATA_DIR"), "plugins", "ggml", "models", match[1])
		}
		time.Sleep(50 * time.Millisecond)
	}
	failf("the log names no GGUF file:\n%s", s.log())
	return ""
}

// group is servers that stay up together.
type group []*server

func (g *group) start(recipes ...recipe) *server {
	for _, r := range recipes {
		*g = append(*g, r.start())
	}
	return (*g)[len(*g)-1]
}

func (g *group) stop() {
	for _, s := range *g {
		s.stop()
	}
}
