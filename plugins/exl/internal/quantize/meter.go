package quantize

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// meter follows the weights that are done, in the log and on a terminal.
type meter struct {
	// log writes above the bar.
	log hclog.Logger
	// saved is what earlier runs did.
	saved, total int64
	done         atomic.Int64
	began        time.Time
	container    *mpb.Progress
	bar          *mpb.Bar
}

func newMeter(log hclog.Logger, terminal io.Writer, saved, total int64) *meter {
	m := &meter{log: log, saved: saved, total: total, began: time.Now()}
	if m.done.Store(saved); terminal == nil {
		return m
	}
	m.container = mpb.New(mpb.WithOutput(terminal))
	// A bar that completed by itself would take the last lines of the log with it.
	m.bar = m.container.AddBar(0, mpb.PrependDecorators(decor.Percentage()),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return m.left() + " left" })))
	m.bar.SetTotal(total, false)
	m.bar.SetCurrent(saved)
	m.log = hclog.New(&hclog.LoggerOptions{Output: m.container})
	return m
}

func (m *meter) add(weights int) {
	if done := m.done.Add(int64(weights)); m.bar != nil {
		m.bar.SetCurrent(done)
	}
}

func (m *meter) left() string {
	done := m.done.Load()
	if done == m.saved {
		return "?"
	}
	return time.Duration(float64(time.Since(m.began)) * float64(m.total-done) / float64(done-m.saved)).Round(time.Second).String()
}

func (m *meter) quantized(name string, bits int, outputError float64) {
	m.log.Info("quantized", "matrix", name, "bits", bits, "error", hclog.Fmt("%.6f", outputError),
		"done", hclog.Fmt("%d%%", 100*m.done.Load()/m.total), "left", m.left())
}

func (m *meter) stop() {
	if m.bar != nil {
		m.bar.Abort(false)
		m.container.Wait()
	}
}
