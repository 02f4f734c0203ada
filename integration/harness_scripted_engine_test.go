package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// serveScriptedEngine makes the test binary an engine, for the faults that a real one will not show on demand.
// Its source is a folder. A load waits while that holds a file "hold", and aborts if it holds "abort".
// An inspection waits while it holds "hold-inspect". With "single", the host gives it one request at a time.
// The files "gauged", "script.json", "controls" and "sizes" select statsEngine, cannedEngine, infillEngine and sizedEngine.
func serveScriptedEngine() {
	sdk.Serve(sdk.Plugin{
		Name: "scripted",
		Inspect: func(ctx context.Context, m sdk.ModelSpec) (sdk.Info, error) {
			s := scripted{m.Source.Path}
			s.waitWhile(ctx, "hold-inspect")
			return sizedEngine{s}.Info(), nil
		},
		Open: func(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
			s := scripted{r.Model.Source.Path}
			hclog.Default().Warn("opening", "dir", r.Dir)
			if s.wait(ctx); s.has("abort") {
				abort()
			}
			if s.has("gauged") {
				return statsEngine{s}, nil
			}
			if s.has("script.json") {
				return readCannedEngine(s)
			}
			if s.has("controls") {
				return infillEngine{s}, nil
			}
			if s.has("sizes") {
				return sizedEngine{s}, nil
			}
			return s, nil
		},
	})
}

func abort() {
	// This writes straight to the descriptor, as a native library would.
	fmt.Fprintln(os.NewFile(2, "stderr"), "GGML_ASSERT(beads > 0) failed")
	os.Exit(134)
}

type scripted struct{ folder string }

func (s scripted) has(file string) bool {
	_, err := os.Stat(filepath.Join(s.folder, file))
	return err == nil
}

func (s scripted) wait(ctx context.Context) { s.waitWhile(ctx, "hold") }

func (s scripted) waitWhile(ctx context.Context, file string) {
	for s.has(file) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}

func (s scripted) Info() sdk.Info {
	info := sdk.Info{Context: 100, ChatTemplate: "{{ messages[-1].content }}"}
	if s.has("single") {
		info.Parallel = 1
	}
	return info
}

func (scripted) Close(context.Context) error { return nil }

// Generate echoes its prompt a byte at a time, except for these words: READ reports prefill progress, WAIT blocks while
// the file "hold" exists, ABORT crashes, FAIL returns an internal error, and BUSY as the first word reports overload.
func (s scripted) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g, words := sdk.NewGeneration(r, emit), strings.Fields(r.Prompt[0].Text)
	if words[0] == "BUSY" {
		return sdk.Result{}, sdk.Errorf(sdk.Overloaded, "too busy")
	}
	g.Admit(len(words), sdk.Opt[int]{}, 100)
	for _, word := range words {
		switch word {
		case "READ":
			g.Progress(1)
		case "WAIT":
			if s.wait(ctx); ctx.Err() != nil {
				return g.Result()
			}
		case "ABORT":
			abort()
		case "FAIL":
			return sdk.Result{}, sdk.Errorf(sdk.Internal, "the beads fell off")
		default:
			for _, b := range []byte(word) {
				g.Add(sdk.Token{}, []byte{b})
			}
		}
	}
	g.End()
	return g.Result()
}
