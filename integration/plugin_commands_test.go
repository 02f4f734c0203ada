package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// goOffline runs go with no module proxy, to show that a new engine needs only the modules that Tacho does.
func goOffline(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOPROXY=off")
	return cmd
}

func TestANewEngineBuildsConformsAndServes(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	dir, program := filepath.Join(outside, "parrot"), "./tacho-engine-parrot"
	require.Contains(t, succeed(t, inFolder(outside, tacho(t, "plugin", "new", "parrot"))), "cd parrot\n  go test\n  go build\n")
	source := readFile(t, filepath.Join(dir, "main.go"))
	require.LessOrEqual(t, strings.Count(source, "\n"), 80)
	require.Empty(t, succeed(t, inFolder(dir, exec.Command("gofmt", "-l", "."))))
	require.Contains(t, succeed(t, inFolder(dir, goOffline("test", "-vet=off", "-v"))), "--- PASS: TestConformance/stops")
	succeed(t, inFolder(dir, goOffline("build")))

	report := succeed(t, inFolder(dir, tacho(t, "plugin", "test", program)))
	require.Contains(t, report, "PASS  exit-with-host\n")
	require.Contains(t, report, " 0 failed")

	events := succeed(t, inFolder(dir, tacho(t, "plugin", "run", program, "--prompt", "one two three", "--stop", "o th", "--set", "options.delay_ms=0")))
	require.Regexp(t, `Started +\{Prompt:3 Cached:0\}\n.* Delta +"one " .*\n.* Delta +"tw" .*\n.* Result +\{Reason:FinishStop Stop:o th\}`, events)

	require.Regexp(t, `parrot 0\.1\.0 .*\n.*\n  options:\n +delay_ms +integer ≥0 +The time`, succeed(t, inFolder(dir, tacho(t, "plugin", "list", "--config", "tacho.hcl"))))

	s := spawn(t, tacho(t, "serve", "--config", filepath.Join(dir, "tacho.hcl"))).stopWithTest(t).listening(t).healthy(t)
	chat := s.ok(t, "/v1/chat/completions", object{"messages": user("pieces of eight")})
	require.Equal(t, "pieces of eight", chat.content(0))
	require.Equal(t, 4, chat.count(t, "timings.predicted_n"))
	completion := s.ok(t, "/v1/completions", object{"prompt": "pieces of eight", "max_tokens": 2, "stream": true})
	require.Equal(t, []string{"pieces of ", "length"}, []string{completion.content(0), completion.finish()})

	for says, args := range map[string][]string{
		`has no option "delay"`:     {"test", program, "--set", "options.delay=1"},
		`there is no check "stop"`:  {"test", program, "--skip", "stop"},
		"name one with --source":    {"test", inRepository("bin", "tacho-engine-exl")},
		"no such file":              {"test", "./nothing"},
		"name the engine's program": {"run"},
		"failed with ContextLength": {"run", program, "--set", "context=2"},
	} {
		output := exitWith(t, 1, inFolder(dir, tacho(t, append([]string{"plugin"}, args...)...)))
		require.Contains(t, output, says)
	}

	// The suite must catch an author's mistake, even in an engine that is started through another program.
	writeFile(t, filepath.Join(dir, "main.go"), strings.Replace(source, "g := sdk.NewGeneration", "r.Stop = nil\ng := sdk.NewGeneration", 1))
	succeed(t, inFolder(dir, goOffline("build")))
	report = exitWith(t, 1, inFolder(dir, tacho(t, "plugin", "test", "--skip", "exit-with-host", "--", "env", "-u", "NOTHING", program)))
	require.Regexp(t, `FAIL  stops +the reply .* holds the stop string`, report)
	require.Regexp(t, `SKIP  exit-with-host +left out on request\n\n\d+ passed, 1 failed`, report)
}

func TestNewEngineIsRefused(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	writeFile(t, filepath.Join(outside, "taken", "notes.txt"), "mine")
	require.NoError(t, watchSources())
	// A copy of the program is in no clone.
	copied := filepath.Join(t.TempDir(), "tacho")
	succeed(t, exec.Command("cp", inRepository("bin", "tacho"), copied))
	for says, args := range map[string][]string{
		"taken exists already":       {"taken", "--sdk", inRepository("sdk")},
		`"../up" cannot name`:        {"../up"},
		"one of Tacho's own":         {"ggml"},
		`"upstream" is the name of`:  {"upstream"},
		"give the engine one name":   {},
		"Name it with --sdk DIR":     {"mine"},
		"is not in a clone of Tacho": {"mine", "--sdk", "taken"},
	} {
		output := exitWith(t, 1, inFolder(outside, exec.Command(copied, append([]string{"plugin", "new"}, args...)...)))
		require.Contains(t, output, says)
	}
	left, err := filepath.Glob(filepath.Join(outside, "*", "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(outside, "taken", "notes.txt")}, left)
}

func TestListingEngines(t *testing.T) {
	t.Parallel()
	onPath := t.TempDir()
	require.NoError(t, os.Symlink(inRepository("bin", "tacho-engine-exl"), filepath.Join(onPath, "tacho-engine-linked")))
	writeFile(t, filepath.Join(onPath, "tacho.hcl"), fmt.Sprintf(`
		engine "broken" { command = ["false"] }
		model "smol" { source = %q }`, modelFolder(t)))
	list := tacho(t, "plugin", "list", "--config", "tacho.hcl")
	list.Env = append(list.Env, "PATH="+onPath+string(filepath.ListSeparator)+os.Getenv("PATH"))
	output := succeed(t, inFolder(onPath, list))
	require.Regexp(t, `(?m)^broken  false\n  does not start: `, output)
	require.Regexp(t, `(?m)^linked \d.*/tacho-engine-linked$`, output)
	require.Regexp(t, `(?m)^ggml \d.*\n  abilities: .*Logprobs.*\n  options:\n(    .*\n)+  request keys:\n`, output)
	require.Regexp(t, `(?m)^upstream .*\n  abilities: Chat, `, output)
	require.Regexp(t, `kv_type +string .*\[f16\|q8\|q4\]`, output)

	writeFile(t, filepath.Join(onPath, "tacho.hcl"), `
		engine "broken" { command = ["false"] }
		engine "mistyped" {
			command = ["true"]
			sha256  = "abc"
		}
		model "m" { engine = "broken" }`)
	output = exitWith(t, 1, inFolder(onPath, tacho(t, "plugin", "list", "--config", "tacho.hcl")))
	require.Regexp(t, `(?ms)^broken  false\n.*^ggml .*^tacho\.hcl:5: `, output)
	require.NotRegexp(t, `(?m)^mistyped`, output)
}

func TestNativeEnginesConform(t *testing.T) {
	t.Parallel()
	for _, on := range []*setup{onGGML, onEXL3} {
		t.Run(on.name, func(t *testing.T) { testNativeEnginesConform(t, on) })
	}
}

func testNativeEnginesConform(t *testing.T, on *setup) {
	t.Parallel()
	report := succeed(t, tacho(t, "plugin", "test", inRepository("bin", "tacho-engine-"+on.engine), "--source", on.source(t),
		"--set", "context=192", "--set", "parallel=3", "--set", "draft.ngram=true", "--set", "options.threads=1"))
	for _, check := range []string{"context", "cache-scopes", "errors", "logprobs", "constraints", "scorer", "counts", "durations", "exit-with-host"} {
		require.Contains(t, report, "PASS  "+check+"\n")
	}
}
