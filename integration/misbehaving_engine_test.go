package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// misbehaveVariable, set by an engine block, makes the test binary the misbehaving engine.
const misbehaveVariable = "MISBEHAVE"

func init() {
	if os.Getenv(misbehaveVariable) == "" {
		return
	}
	sdk.Serve(sdk.Plugin{
		Name: "misbehaving",
		Open: func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return misbehaving{}, nil },
	})
	os.Exit(0)
}

type misbehaving struct{}

func (misbehaving) Info() sdk.Info              { return scripted{}.Info() }
func (misbehaving) Close(context.Context) error { select {} }

func (misbehaving) Stats(context.Context) (sdk.Stats, error) {
	return sdk.Stats{KVUsed: -5, KVCapacity: 100}, nil
}

// Generate causes the fault that its prompt names. If it survives, it replies "ok".
func (misbehaving) Generate(_ context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	endless := func(e sdk.Event) (_ sdk.Result, err error) {
		for err == nil {
			err = emit(e)
		}
		return sdk.Result{}, err
	}
	result := sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishEOS}}
	_ = emit(sdk.Started{})
	switch r.Prompt[0].Text {
	case "stop":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		fallthrough
	case "hang":
		select {}
	case "child":
		child := exec.Command("sleep", "3600")
		child.Stderr = os.NewFile(2, "stderr")
		if err := child.Start(); err != nil {
			return result, err
		}
		_ = emit(sdk.Delta{Bytes: fmt.Append(nil, child.Process.Pid, " ")})
		go func() {
			for range time.Tick(time.Millisecond) {
				fmt.Fprintln(child.Stderr, "still here")
			}
		}()
	case "print":
		misbehaveInPrint()
	case "counts":
		result.Usage = sdk.Usage{Prompt: 1 << 50, Cached: sdk.Some(-3), Completion: 1 << 50}
	case "clocks":
		result.Usage = sdk.Usage{Prompt: 2, Completion: 1}
		result.Timings = sdk.Timings{Prefill: sdk.Some(24 * time.Hour), Decode: sdk.Some(24 * time.Hour)}
	case "tokens":
		return endless(sdk.Delta{Bytes: []byte("a"), Tokens: []sdk.Token{{Len: 1}}, Usage: sdk.Usage{Prompt: 1, Completion: 1}})
	case "nothing":
		return endless(sdk.Delta{})
	case "giant":
		return endless(sdk.Delta{Bytes: make([]byte, 8<<20)})
	}
	return result, emit(sdk.Delta{Bytes: []byte("ok"), Usage: result.Usage, Timings: result.Timings})
}

func misbehaveInPrint() {
	// This prints to the descriptors, as a native library would, and to os.Stdout and os.Stderr, which go-plugin replaces.
	write := func(fd int, text string) {
		for rest := []byte(text); len(rest) > 0; {
			n, _ := syscall.Write(fd, rest)
			rest = rest[max(n, 0):]
		}
	}
	write(2, `{"@message":1,"@level":2}`+"\n")
	hclog.Default().Warn("\x1b[2J\n[INFO]  request: forged")
	for range 5000 {
		hclog.Default().Warn("again")
	}
	line := strings.Repeat("x", 1<<20)
	fmt.Println(line)
	for range 20 {
		write(1, line)
		write(2, line)
	}
}
