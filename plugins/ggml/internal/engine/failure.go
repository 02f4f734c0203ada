package engine

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

var (
	outOfMemory = regexp.MustCompile(`(?i)out of memory|(failed|unable) to allocate`)
	// incompatibleKernels matches CUDA's errors for kernels that the driver cannot compile, or that were not built for the card.
	incompatibleKernels = regexp.MustCompile(`unsupported toolchain|no kernel image`)
	// tooNew matches llama.cpp's errors for an architecture, tokenizer or tensor type that is newer than the library.
	tooNew = regexp.MustCompile(`unknown (model architecture|pre-tokenizer type|tokenizer|projector type):|has invalid ggml type`)
)

// withAdvice adds a remedy to an error message from llama.cpp, if it is one that has a known remedy.
func withAdvice(reason string) string {
	switch {
	case outOfMemory.MatchString(reason):
		return fmt.Sprintf("out of memory, so lower context, kv_tokens or gpu_layers (%s)", reason)
	case incompatibleKernels.MatchString(reason):
		return fmt.Sprintf("the NVIDIA driver or the card is too old for this runtime (%s)", reason)
	case tooNew.MatchString(reason):
		return fmt.Sprintf("it may be newer than llama.cpp %s (%s). To upgrade, %s", llama.Version(), reason, libs.HowToUpgrade())
	}
	return reason
}

// loadFailure returns the error for a libllama call that has just failed. Running out of memory is Unavailable, since a
// later try may succeed.
func loadFailure(format string, args ...any) error {
	reason, kind := libraryLog.take(), sdk.Invalid
	if outOfMemory.MatchString(reason) {
		kind = sdk.Unavailable
	}
	return sdk.Errorf(kind, "%s: %s", fmt.Sprintf(format, args...), withAdvice(reason))
}

// newContext creates a context. On failure it leaves the reason in the library's log, for [loadFailure].
func newContext(weights llama.Model, params llama.ContextParams) (llama.Context, error) {
	context, err := abi.InitFromModel(weights, params)
	if errors.Is(err, abi.ErrMisread) {
		libraryLog.keep(err.Error())
	}
	return context, err
}

// decodeBatch computes a batch and waits for it. On a GPU, llama_decode only queues the work, and a step's timing must
// include all of it.
func decodeBatch(context llama.Context, batch llama.Batch, onGPU bool) error {
	const full, computeFailed = 1, -3
	switch status, _ := llama.Decode(context, batch); {
	case status == 0:
		return llama.Synchronize(context)
	case status == full:
		return sched.ErrNoSpace
	case status == computeFailed && onGPU:
		return withLibraryLog(sched.ErrDeviceLost)
	default:
		return withLibraryLog(fmt.Errorf("llama_decode failed with status %d", status))
	}
}

// catchAborts installs ggml's abort callback, so that running requests get the cause before the process ends. ggml
// aborts on any CUDA error.
func catchAborts() error {
	var setCallback func(uintptr) uintptr
	if err := abi.BindGGML(map[string]any{"ggml_set_abort_callback": &setCallback}); err != nil {
		return err
	}
	setCallback(purego.NewCallback(func(message *byte) uintptr {
		libraryLog.keep(utils.BytePtrToString(message))
		native.Abort(withLibraryLog(errors.New("llama.cpp gave up")))
		select {} // If the callback returned, ggml would abort before the errors were sent.
	}))
	return nil
}

// withLibraryLog appends libllama's latest logged errors to err.
func withLibraryLog(err error) error {
	if reason := libraryLog.take(); reason != "" {
		return fmt.Errorf("%w: %s", err, withAdvice(reason))
	}
	return err
}
