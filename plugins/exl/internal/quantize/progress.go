package quantize

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// progress reports how many weights have been quantized, in the log and as a bar on a terminal.
type progress struct {
	// log writes above the bar.
	log hclog.Logger
	// saved counts the weights that earlier runs finished.
	saved, total int64
	done         atomic.Int64
	began        time.Time
	container    *mpb.Progress
	bar          *mpb.Bar
}

func newProgress(log hclog.Logger, terminal io.Writer, saved, total int64) *progress {
	p := &progress{log: log, saved: saved, total: total, began: time.Now()}
	if p.done.Store(saved); terminal == nil {
		return p
	}
	p.container = mpb.New(mpb.WithOutput(terminal))
	// The bar gets its total later. One that completed by itself would swallow the last lines of the log.
	p.bar = p.container.AddBar(0, mpb.PrependDecorators(decor.Percentage()),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.left() + " left" })))
	p.bar.SetTotal(total, false)
	p.bar.SetCurrent(saved)
	p.log = hclog.New(&hclog.LoggerOptions{Output: p.container})
	return p
}

func (p *progress) add(weights int) {
	if done := p.done.Add(int64(weights)); p.bar != nil {
		p.bar.SetCurrent(done)
	}
}

func (p *progress) left() string {
	done := p.done.Load()
	if done == p.saved {
		return "?"
	}
	return time.Duration(float64(time.Since(p.began)) * float64(p.total-done) / float64(done-p.saved)).Round(time.Second).String()
}

func (p *progress) quantized(name string, bits int, outputError float64) {
	p.log.Info("quantized", "matrix", name, "bits", bits, "error", hclog.Fmt("%.6f", outputError),
		"done", hclog.Fmt("%d%%", 100*p.done.Load()/p.total), "left", p.left())
}

func (p *progress) stop() {
	if p.bar != nil {
		p.bar.Abort(false)
		p.container.Wait()
	}
}
