// Package doctor is "tacho doctor". It looks for anything that would stop or slow a server, without downloading or
// writing anything. Start at [run]. The server loads no native library, so the checks that need one run in
// "tacho-engine-NAME doctor".
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/pbnjay/memory"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
)

// subject is what [run] examines, beside the machine.
type subject struct {
	Version string
	// File is empty if there is none, and Config is then that of the variables alone.
	File   string
	Config *config.Config
	// ConfigErr is the reason why Config is nil.
	ConfigErr error
}

// finding is one line of the report. Native engines send theirs as JSON. A finding with a Fix is a warning or, if it is
// Fatal, something that stops the server or one of its models.
type finding struct {
	Text, Fix string
	Fatal     bool
	// Subject, if set, identifies a measurement whose text differs each time. Only an engine's first finding on it is
	// shown.
	Subject string
}

func (f finding) repeats(other finding) bool {
	return f == other || f.Subject != "" && f.Subject == other.Subject
}

func passed(format string, args ...any) finding { return finding{Text: fmt.Sprintf(format, args...)} }

func fatal(err error, fix string) finding { return finding{Text: err.Error(), Fix: fix, Fatal: true} }

type report struct {
	out io.Writer
	// stopped says that the server cannot run.
	stopped bool
	// models counts all, and failed has the names of those that cannot be served.
	models int
	failed map[string]bool
}

// recordFailure records a fatal finding against a model or, with no name, against the server.
func (r *report) recordFailure(model string, f finding) {
	if f.Fatal && model == "" {
		r.stopped = true
	} else if f.Fatal {
		r.failed[model] = true
	}
}

// add prints a finding about the whole server.
func (r *report) add(topic string, f finding) {
	r.recordFailure("", f)
	r.print(topic, f)
}

func (r *report) print(topic string, f finding) {
	verdict := "ok"
	switch {
	case f.Fatal:
		verdict = "FAIL"
	case f.Fix != "":
		verdict = "warn"
	}
	text := strings.TrimSpace(f.Text)
	if f.Fix != "" {
		text += "\nFix: " + f.Fix
	}
	fmt.Fprintf(r.out, "%-4s  %-9s %s\n", verdict, topic, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 16)))
}

// run prints each finding as it comes, and fails if one is fatal.
func run(ctx context.Context, out io.Writer, s subject) error {
	r := &report{out: out, failed: map[string]bool{}}
	r.add("tacho", passed("%s", s.Version))
	r.add("hardware", passed("%d CPUs, %s of RAM", runtime.NumCPU(), humanize.Bytes(memory.TotalMemory())))
	if s.ConfigErr != nil {
		r.add("config", fatal(s.ConfigErr, "Correct these and run doctor again: the folders, models and runtimes are unchecked."))
		for _, name := range config.OwnEngines {
			_, found := start(ctx, name, nil)
			found.Fatal = false
			r.add(name, found)
		}
	} else {
		if s.File != "" {
			r.add("config", passed("%s is valid", s.File))
		}
		downloads := hub.New(hclog.NewNullLogger(), io.Discard)
		r.add("listen", examineAddress(s.Config.Listen))
		r.add("data", examineFolder(s.Config.DataDir, "data_dir or TACHO_DATA_DIR"))
		cache := examineFolder(downloads.CacheDir(), "HF_HOME")
		cache.Fatal = false // Local and cached models need no download.
		r.add("downloads", cache)
		r.engines(ctx, s.Config, r.allModels(ctx, s, downloads))
	}
	fmt.Fprintln(out)
	return r.conclude()
}

func (r *report) conclude() error {
	names := slices.Sorted(maps.Keys(r.failed))
	switch {
	case r.stopped || len(names) > 0 && len(names) == r.models:
		return errors.New("what is marked FAIL stops Tacho from serving")
	case len(names) > maxListed:
		return fmt.Errorf("what is marked FAIL stops %d of the %d models, and not the others", len(names), r.models)
	case len(names) > 0:
		return fmt.Errorf("what is marked FAIL stops %s, and no other model", strings.Join(names, ", "))
	}
	fmt.Fprintln(r.out, "Nothing found stops Tacho from serving.")
	return nil
}
