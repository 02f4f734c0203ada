package engine

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"
	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"
)

// libraryLog reads libllama's log. It keeps the latest errors, since a failed call gives no other reason, and the
// buffer sizes, which no C function reports. It forwards warnings about quality, and drops the thousands of other lines
// of each load.
var libraryLog = logReader{buffers: map[string]int64{}, reserved: map[string]int64{}}

var logCallback = sync.OnceValue(func() uintptr { return purego.NewCallback(libraryLog.write) })

// keptErrors is enough lines to include the root cause, after which each calling function logs one more.
const keptErrors = 6

var (
	bufferLine = regexp.MustCompile(`: +(?:allocated ')?([A-Za-z]+\d+)\w*(?: .*(?:buffer|MoE cache) size =|' buffer) +([\d.]+) MiB`)
	outputLine = regexp.MustCompile(`(\S+) +output buffer size = +([\d.]+) MiB`)
)

// Most warnings come with sound models too, such as those about unused tensors and tokens' types. These few say that
// replies are worse than they should be, or that an option has had no effect. Tacho takes no audio.
var (
	seriousWarning = regexp.MustCompile(`(?i)degraded|suboptimal|quality|is not valid|reconvert|missing pre-tokenizer|failed to mlock|MoE cache`)
	audioWarning   = regexp.MustCompile(`(?i)\baudio\b`)
)

type logReader struct {
	// warned has the serious warnings already forwarded. Each model is loaded twice, and some warnings repeat at every step.
	warned sync.Map
	// outputInRAM is the size of the newest context's logits buffer, rounded down. It is 0 if a GPU driver owns that buffer.
	outputInRAM atomic.Int64

	mu     sync.Mutex
	errors []string
	// These total the bytes on each device, by ggml's name for it. reserved has the compute buffers, and buffers has
	// all the others.
	buffers, reserved map[string]int64
}

func (r *logReader) write(level llama.LogLevel, text *byte, _ uintptr) uintptr {
	if level == llama.LogLevelDebug {
		return 0
	}
	line := strings.TrimSpace(utils.BytePtrToString(text))
	if level == llama.LogLevelWarn && r.isNewAndSerious(line) {
		hclog.Default().Warn("llama.cpp: " + line)
	} else if level == llama.LogLevelWarn || level == llama.LogLevelError {
		hclog.Default().Debug(line)
	}
	if match := outputLine.FindStringSubmatch(line); match != nil {
		mib, _ := strconv.ParseFloat(match[2], 64)
		if match[1] != "CPU" {
			mib = 0
		}
		r.outputInRAM.Store(int64(max(mib-0.01, 0) * (1 << 20)))
	}
	if level == llama.LogLevelError {
		r.keep(line)
	} else if match := bufferLine.FindStringSubmatch(line); match != nil {
		mib, _ := strconv.ParseFloat(match[2], 64)
		r.mu.Lock()
		defer r.mu.Unlock()
		sums := r.buffers
		if strings.HasPrefix(line, "sched_reserve") {
			sums = r.reserved
		}
		sums[match[1]] += int64(mib * (1 << 20))
	}
	return 0
}

func (r *logReader) isNewAndSerious(warning string) bool {
	if !seriousWarning.MatchString(warning) || audioWarning.MatchString(warning) {
		return false
	}
	_, repeated := r.warned.LoadOrStore(warning, true)
	return !repeated
}

func (r *logReader) keep(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errors = append(r.errors[max(len(r.errors)+1-keptErrors, 0):], line)
}

// take returns the errors since the last call.
func (r *logReader) take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := slices.Compact(r.errors)
	r.errors = nil
	return strings.Join(lines, "; ")
}

// resetComputeBuffers clears the compute buffers' totals. Call it when every context is about to replace those buffers.
func (r *logReader) resetComputeBuffers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.reserved)
}

// takeVRAM returns the size of the buffers that were made on GPUs since the last call.
func (r *logReader) takeVRAM() (total int64) {
	discrete, integrated := allGPUs()
	for _, device := range slices.Concat(discrete, integrated) {
		name := llama.GGMLBackendDeviceName(device)
		r.mu.Lock()
		total += r.buffers[name] + r.reserved[name]
		delete(r.buffers, name)
		delete(r.reserved, name)
		r.mu.Unlock()
	}
	return total
}
