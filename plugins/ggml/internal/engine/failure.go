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
	// CUDA's words for kernels that the driver cannot compile, or that leave the card out.
	unfitKernels = regexp.MustCompile(`unsupported toolchain|no kernel image`)
	// llama.cpp's words for a name or a number in a file that was given out after it.
	tooNew = regexp.MustCompile(`unknown (model architecture|pre-tokenizer type|tokenizer|projector type):|has invalid ggml type`)
)

// advised adds the remedy to the library's words, where they show one.
func advised(reason string) string {
	switch {
	case outOfMemory.MatchString(reason):
		return fmt.Sprintf("out of memory, so lower context, kv_tokens or gpu_layers (%s)", reason)
	case unfitKernels.MatchString(reason):
		return fmt.Sprintf("the NVIDIA driver or the card is too old for this runtime (%s)", reason)
	case tooNew.MatchString(reason):
		return fmt.Sprintf("it may be newer than llama.cpp %s (%s). To upgrade, %s", llama.Version(), reason, libs.HowToUpgrade())
	}
	return reason
}

// loadFailure explains a call that has just failed. Memory may be free another time.
func loadFailure(format string, args ...any) error {
	reason, kind := libraryLog.take(), sdk.Invalid
	if outOfMemory.MatchString(reason) {
		kind = sdk.Unavailable
	}
	return sdk.Errorf(kind, "%s: %s", fmt.Sprintf(format, args...), advised(reason))
}

// newContext leaves the reason of any failure for [loadFailure].
func newContext(weights llama.Model, params llama.ContextParams) (llama.Context, error) {
	context, err := abi.InitFromModel(weights, params)
	if errors.Is(err, abi.ErrMisread) {
		libraryLog.keep(err.Error())
	}
	return context, err
}

// decodeBatch returns once the work is done. A GPU has only queued it when llama_decode returns, and the
// clocks must not stop there.
func decodeBatch(context llama.Context, batch llama.Batch, onGPU bool) error {
	const full, computeFailed = 1, -3
	switch status, _ := llama.Decode(context, batch); {
	case status == 0:
		return llama.Synchronize(context)
	case status == full:
		return sched.ErrNoSpace
	case status == computeFailed && onGPU:
		return explained(sched.ErrDeviceLost)
	default:
		return explained(fmt.Errorf("llama_decode failed with status %d", status))
	}
}

// catchAborts gives requests the cause when ggml gives up, as it does on any error of CUDA's.
func catchAborts() error {
	var setCallback func(uintptr) uintptr
	if err := abi.BindGGML(map[string]any{"ggml_set_abort_callback": &setCallback}); err != nil {
		return err
	}
	setCallback(purego.NewCallback(func(message *byte) uintptr {
		libraryLog.keep(utils.BytePtrToString(message))
		native.Lose(explained(errors.New("llama.cpp gave up")))
		select {} // To return is to abort, before any error has been sent.
	}))
	return nil
}

// explained adds the library's own words to an error.
func explained(err error) error {
	if reason := libraryLog.take(); reason != "" {
		return fmt.Errorf("%w: %s", err, advised(reason))
	}
	return err
}
