package engine

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"
)

// libraryLog keeps libllama's last errors, which are all that a failed call tells, and the sizes of its buffers,
// which no C function does. Its other output is thousands of lines for each load, and is dropped.
var libraryLog = logReader{buffers: map[string]int64{}}

var logCallback = sync.OnceValue(func() uintptr { return purego.NewCallback(libraryLog.write) })

// keptErrors reaches back to the cause: each caller on the way out adds a line.
const keptErrors = 6

var bufferLine = regexp.MustCompile(`: +([A-Za-z]+\d+)\w* .*buffer size = +([\d.]+) MiB`)

type logReader struct {
	mu     sync.Mutex
	errors []string
	// buffers sums the bytes on each device, by ggml's name for it.
	buffers map[string]int64
}

func (r *logReader) write(level llama.LogLevel, text *byte, _ uintptr) uintptr {
	if level == llama.LogLevelDebug {
		return 0
	}
	line := strings.TrimSpace(utils.BytePtrToString(text))
	if level == llama.LogLevelWarn || level == llama.LogLevelError {
		hclog.Default().Debug(line)
	}
	if level == llama.LogLevelError {
		r.keep(line)
	} else if match := bufferLine.FindStringSubmatch(line); match != nil {
		mib, _ := strconv.ParseFloat(match[2], 64)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.buffers[match[1]] += int64(mib * (1 << 20))
	}
	return 0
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

// takeVRAM returns the size of the buffers that were made on GPUs since the last call.
func (r *logReader) takeVRAM() (total int64) {
	discrete, integrated := allGPUs()
	for _, device := range slices.Concat(discrete, integrated) {
		name := llama.GGMLBackendDeviceName(device)
		r.mu.Lock()
		total += r.buffers[name]
		delete(r.buffers, name)
		r.mu.Unlock()
	}
	return total
}
