// Command bench runs Tacho's benchmarks. `make bench` builds what they need and runs it from the repository's root.
// docs/internals/benchmarks.md has the methods, and docs/reference/performance.md the results.
//
// Start at [benchmarks]. Most of them describe a [comparison], which `tacho bench` then measures.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

type benchmark struct {
	name string
	run  func()
}

var benchmarks = []benchmark{
	{"cpu-single", cpuSingle}, {"cpu-streams", cpuStreams}, {"cpu-long", cpuLong}, {"cpu-kl", cpuKL},
	{"serving-single", servingSingle}, {"serving-mixed", servingMixed}, {"serving-shared-prefix", servingSharedPrefix},
	{"cache-agents", cacheAgents}, {"cache-resume", cacheResume}, {"cache-long-prompt", cacheLongPrompt},
	{"cache-idle-chats", cacheIdleChats}, {"cache-plot", cachePlot},
	{"draft-schema", draftSchema}, {"draft-tools", draftTools}, {"draft-edit", draftEdit}, {"draft-prose", draftProse},
	{"draft-head", draftHead}, {"draft-hybrid", draftHybrid}, {"draft-model", draftModel},
	{"exl-single", exlSingle}, {"exl-streams", exlStreams}, {"exl-long", exlLong}, {"exl-codebooks", exlCodebooks},
	{"fair-chat", fairChat}, {"fair-readers", fairReaders}, {"fair-alike", fairAlike}, {"fair-unlike", fairUnlike},
	{"overhead-requests", overheadRequests}, {"overhead-streams", overheadStreams}, {"overhead-swap", overheadSwap},
	{"upstream-latency", upstreamLatency}, {"upstream-relay", upstreamRelay}, {"upstream-routing", upstreamRouting},
	{"structured", structured}, {"tools", tools}, {"autocomplete", autocomplete}, {"embeddings", embeddings},
	{"growth", growth}, {"quality", quality},
}

// The settings, which come from variables of the same names.
var (
	runs      = int(parseNumber(cmp.Or(os.Getenv("RUNS"), "3")))
	threads   = int(parseNumber(cmp.Or(os.Getenv("THREADS"), fmt.Sprint(runtime.NumCPU()))))
	peers     = regexp.MustCompile(os.Getenv("PEERS"))
	ikServer  = os.Getenv("IK_SERVER")
	dropBelow = cmp.Or(os.Getenv("DROP_BELOW"), "0.8")
	smolLM2   = "HuggingFaceTB/SmolLM2-" + cmp.Or(os.Getenv("SIZE"), "1.7B") + "-Instruct"
)

const resultsDir = ".cache/bench"

var (
	// interrupted is done after Ctrl-C or SIGTERM, and ends every child process and request.
	interrupted = context.Background()
	// out is the terminal and the running benchmark's file in resultsDir.
	out io.Writer = os.Stdout
	// scratch is an empty folder for the running benchmark.
	scratch string
)

func main() {
	log.SetFlags(0)
	// This program is also the engine of overhead-* and the mock server of upstream-*.
	if os.Getenv("TACHO_PLUGIN") != "" {
		serveFreeEngine()
		return
	} else if len(os.Args) == 3 && os.Args[1] == mockCommand {
		log.Fatal(serveMock(os.Args[2]))
	}
	chosen, err := choose(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	interrupted, _ = signal.NotifyContext(interrupted, os.Interrupt, syscall.SIGTERM)
	check(os.MkdirAll(resultsDir, 0o755))
	// The peers run on Debian's build of llama.cpp, so Tacho does too.
	check(os.Setenv("TACHO_GGML_RUNTIME", "debian"))
	check(os.Setenv("TACHO_DATA_DIR", must(filepath.Abs(".cache/data"))))
	var failed []string
	for _, b := range chosen {
		if interrupted.Err() != nil || !b.succeeds() {
			failed = append(failed, b.name)
		}
	}
	if failed != nil {
		log.Fatal("these did not finish: ", strings.Join(failed, " "))
	}
}

// choose takes whole names, and groups such as "cpu". No names means every benchmark.
func choose(names []string) (chosen []benchmark, err error) {
	if len(names) == 0 {
		return benchmarks, nil
	}
	for _, name := range names {
		matches := slices.DeleteFunc(slices.Clone(benchmarks), func(b benchmark) bool { return !strings.HasPrefix(b.name+"-", name+"-") })
		if len(matches) == 0 {
			var all []string
			for _, b := range benchmarks {
				all = append(all, b.name)
			}
			return nil, fmt.Errorf("there is no benchmark %q; choose among %s", name, strings.Join(all, " "))
		}
		chosen = append(chosen, matches...)
	}
	return chosen, nil
}

// succeeds runs the benchmark. One that fails does not stop the others, since a whole run takes hours.
func (b benchmark) succeeds() (ok bool) {
	file := must(os.Create(filepath.Join(resultsDir, b.name+".txt")))
	defer file.Close()
	out, scratch = io.MultiWriter(os.Stdout, file), must(os.MkdirTemp("", "tacho-bench-"))
	defer os.RemoveAll(scratch)
	began := time.Now()
	defer func() {
		switch cause := recover().(type) {
		case nil:
			printf("== %s took %v", b.name, time.Since(began).Round(time.Second))
		case failure:
			printf("== %s failed: %v", b.name, cause.error)
		default:
			printf("== %s panicked: %v\n%s", b.name, cause, debug.Stack())
		}
	}()
	printf("\n== %s", b.name)
	b.run()
	return true
}

// failure is the panic that ends one benchmark. Only the main goroutine may raise it.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failf(format string, args ...any) { check(fmt.Errorf(format, args...)) }
