package bandwidth

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/pbnjay/memory"

	"github.com/tacho/tacho/plugins/internal/native"
)

// gpuBytes is twice the largest GPU's cache, and five times a usual one's.
const gpuBytes = 512 << 20

// Device is memory whose speed can be measured.
type Device struct {
	name string
	// hardware identifies the device, so that only measurements of the same one are reused.
	hardware string
	// buffer returns the bytes that measure needs. It may take at most half of free.
	buffer  func() int64
	free    int64
	measure func(buffer int64) (int64, error)
}

// CPU is the machine's RAM, read by all the cores that the process may use, whatever a model's threads are.
func CPU() Device {
	cores := native.UsableCores()
	return Device{
		name: "the CPU", hardware: fmt.Sprintln(processorName(), cores, memory.TotalMemory()>>30), free: native.FreeRAM(),
		buffer:  func() int64 { return pastCache(native.LastLevelCache()) },
		measure: func(buffer int64) (int64, error) { return MeasureRAM(buffer, cores, 2) },
	}
}

// pastCache returns a buffer size that far exceeds a processor cache of those bytes, or of unknown size if they are 0.
func pastCache(bytes int64) int64 { return max(min(8*bytes, 512<<20), 4*bytes, 256<<20) }

// GPU is a card's memory. measure gives the bytes a second that it reaches in a buffer of that size.
func GPU(name string, free, total int64, measure func(buffer int64) (int64, error)) Device {
	return Device{name: name, hardware: fmt.Sprintln(name, total>>30), free: free, buffer: func() int64 { return gpuBytes }, measure: measure}
}

// After returns a Device that calls wait before each measurement, so that the process's own work does not take a core
// from it.
func (d Device) After(wait func()) Device {
	measure := d.measure
	d.measure = func(buffer int64) (int64, error) {
		wait()
		return measure(buffer)
	}
	return d
}

// Fastest times a GPU's passes over that many bytes, and returns the best in bytes a second. The first pass is not
// timed, as it may compile kernels. The rest go on long enough for an idle card to raise its clocks.
func Fastest(bytes int64, pass func() error) (int64, error) {
	const wake = 50 * time.Millisecond
	if err := pass(); err != nil {
		return 0, err
	}
	least := time.Duration(math.MaxInt64)
	for first := time.Now(); least == math.MaxInt64 || time.Since(first) < wake; {
		began := time.Now()
		if err := pass(); err != nil {
			return 0, err
		}
		least = min(least, time.Since(began))
	}
	return int64(float64(bytes) / least.Seconds()), nil
}

// Speed returns the best of the measurements saved in an engine's folder, in bytes a second, or 0 if there is none. It
// first adds a measurement if one is due and fits in room, the memory set aside for a model that has yet to load.
func (d Device) Speed(dir string, room int64) int64 {
	h := d.loadHistory(dir)
	if h.due(time.Now()) && d.buffer() <= min(room, d.free/2) {
		if speed, err := d.measure(d.buffer()); err != nil {
			hclog.Default().Info("the memory bandwidth cannot be measured now", "device", d.name, "cause", err)
		} else {
			h.add(speed)
		}
		// A failure counts too, so that it does not slow every load.
		h.Last = time.Now()
		d.saveHistory(dir, h)
	}
	return h.best()
}

// Diagnose measures for "tacho doctor", and writes nothing.
func (d Device) Diagnose(dir string) native.Finding {
	found := native.Finding{Subject: "the bandwidth of " + d.name}
	if needed := 2 * d.buffer(); needed > d.free {
		found.Text = fmt.Sprintf("the memory bandwidth of %s is not measured: that needs %d MB free", d.name, needed>>20)
	} else if speed, err := d.measure(d.buffer()); err != nil {
		found.Text = fmt.Sprintf("the memory bandwidth of %s cannot be measured now: %v", d.name, err)
	} else {
		found.Text = fmt.Sprintf("%s reads its memory at %.1f GB/s", d.name, float64(speed)/1e9)
	}
	if best := d.loadHistory(dir).best(); best > 0 {
		found.Text += fmt.Sprintf("; the best at recent loads was %.1f GB/s", float64(best)/1e9)
	}
	return found
}

// processorName reads only the first processor's lines, as all of them can take many milliseconds.
func processorName() string {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan() && lines.Text() != ""; {
		if strings.HasPrefix(lines.Text(), "model name") || strings.HasPrefix(lines.Text(), "CPU part") {
			return lines.Text()
		}
	}
	return ""
}
