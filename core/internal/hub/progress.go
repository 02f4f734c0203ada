package hub

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

const (
	// quietBelow is the size below which a download, such as a config or a tokenizer, shows no progress.
	quietBelow     = 16 << 20
	logInterval    = 10 * time.Second
	reportInterval = 100 * time.Millisecond
)

// progress shows downloads to the operator.
type progress struct {
	log      hclog.Logger
	terminal io.Writer // nil if there is none
	// drawing is held by the one download that has the terminal. Others meanwhile go to the log.
	drawing sync.Mutex
}

func newProgress(log hclog.Logger, w io.Writer) *progress {
	p := &progress{log: log}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		p.terminal = f
	}
	return p
}

type reportKey struct{}

// WithReports returns a context under which downloads report their progress. A digest is like "sha256:HEX".
func WithReports(ctx context.Context, report func(digest string, size, total int64)) context.Context {
	return context.WithValue(ctx, reportKey{}, report)
}

func reporter(ctx context.Context, f file) func(size int64) {
	report, _ := ctx.Value(reportKey{}).(func(string, int64, int64))
	digest := "sha256:" + f.LFSSHA256
	if f.LFSSHA256 == "" {
		digest = "sha1:" + f.BlobID
	}
	var last time.Time
	return func(size int64) {
		if report != nil && (size == f.Size || time.Since(last) >= reportInterval) {
			last = time.Now()
			report(digest, size, f.Size)
		}
	}
}

// meter follows one download.
type meter struct {
	set  func(size int64)
	stop func()
}

func (p *progress) start(repo, name string, size, total int64) meter {
	switch {
	case total < quietBelow:
		return meter{set: func(int64) {}, stop: func() {}}
	case p.terminal != nil && p.drawing.TryLock():
		return p.bar(name, size, total)
	}
	var last time.Time
	set := func(size int64) {
		if size == total || time.Since(last) >= logInterval {
			last = time.Now()
			p.log.Info("downloading", "repo", repo, "file", name,
				"size", fmt.Sprintf("%.1f", decor.SizeB1000(total)), "done", fmt.Sprintf("%d%%", 100*size/total))
		}
	}
	set(size)
	return meter{set: set, stop: func() {}}
}

func (p *progress) bar(name string, size, total int64) meter {
	container := mpb.New(mpb.WithOutput(p.terminal))
	bar := container.AddBar(total,
		mpb.PrependDecorators(decor.Name(path.Base(name)), decor.CountersKiloByte(" % .1f / % .1f")),
		mpb.AppendDecorators(decor.EwmaSpeed(decor.SizeB1000(0), "% .1f ", 60), decor.EwmaETA(decor.ET_STYLE_GO, 60)))
	bar.SetCurrent(size)
	last := time.Now()
	return meter{
		set: func(size int64) {
			bar.EwmaSetCurrent(size, time.Since(last))
			last = time.Now()
		},
		stop: func() {
			bar.Abort(false) // does nothing to a full bar
			container.Wait()
			p.drawing.Unlock()
		},
	}
}
