package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

type options struct {
	urls, starts, names, workloads []string
	model, apiKey                  string
	runs                           int
	dropBelow                      float64
	json                           bool
}

// Command returns `tacho bench`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "bench --url URL [--url URL]...",
		Short: "Load OpenAI-compatible servers in turn and compare them",
		Long: "Load OpenAI-compatible servers in interleaved runs, timed by the client's clock.\n" +
			"A ratio above 1 means that the first server is the faster.",
		Example: "  tacho bench --url http://127.0.0.1:8080\n" +
			"  tacho bench --url http://127.0.0.1:8080 --name tacho --url http://127.0.0.1:8081 --name other --runs 3",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE:         func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	f := cmd.Flags()
	f.StringArrayVar(&o.urls, "url", nil, "a server's base `URL`; repeat it for each server")
	f.StringArrayVar(&o.starts, "start", nil, "a shell `command` that starts the server afresh for each run; one for each --url")
	f.StringArrayVar(&o.names, "name", nil, "the server's `label` in the results; one for each --url")
	f.StringVar(&o.model, "model", "", "the model `ID` to ask for (default: the server's choice)")
	f.StringVar(&o.apiKey, "api-key", "", "a bearer `key`, sent to every server")
	f.StringSliceVar(&o.workloads, "workload", nil, "the `names` to run, from "+workloadNames()+" (default: those before prefill-decode)")
	f.IntVar(&o.runs, "runs", 5, "runs of each workload on each server")
	f.Float64Var(&o.dropBelow, "drop-below", 0, "skip the later runs of a server with less than this `share` of the best other's speed, such as 0.8")
	f.BoolVar(&o.json, "json", false, "print the results as JSON, and the tables on stderr")
	return cmd
}

func (o options) run(cmd *cobra.Command) error {
	if o.runs < 1 {
		return errors.New("--runs must be at least 1")
	}
	if !(o.dropBelow >= 0 && o.dropBelow <= 1) {
		return errors.New("--drop-below must be from 0 to 1, such as 0.8")
	}
	selected, err := selectWorkloads(o.workloads)
	if err != nil {
		return err
	}
	targets, err := o.targets()
	if err != nil {
		return err
	}

	for _, w := range selected {
		if w.needsStart && len(o.starts) == 0 {
			return fmt.Errorf("the workload %s needs a server that has just started: give --start", w.name)
		}
	}

	// A started server is outside the terminal's process group, so stopping it falls to us.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	r := newRunner(targets, o.runs, o.dropBelow, cmd.ErrOrStderr())
	tables := cmd.OutOrStdout()
	if o.json {
		tables = cmd.ErrOrStderr()
	}
	var results []comparison
	for _, w := range selected {
		comparisons, err := r.compare(ctx, w)
		if err != nil {
			return err
		}
		results = append(results, comparisons...)
		for _, c := range comparisons {
			if err := c.print(tables); err != nil {
				return err
			}
		}
	}
	if !o.json {
		return nil
	}
	enc := json.NewEncoder(cmd.OutOrStdout())
	enc.SetIndent("", "  ")
	return enc.Encode(results)
}

func (o options) targets() ([]target, error) {
	switch n := len(o.urls); {
	case n == 0:
		return nil, errors.New("give at least one --url")
	case len(o.starts) > 0 && len(o.starts) != n, slices.Contains(o.starts, ""):
		return nil, errors.New("give one --start command for each --url, or none")
	case len(o.names) > 0 && len(o.names) != n:
		return nil, errors.New("give one --name for each --url, or none")
	}
	var targets []target
	for i, raw := range o.urls {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("--url %q must look like http://127.0.0.1:8080", raw)
		}
		t := target{
			name:   fmt.Sprintf("%d:%s", i+1, u.Host),
			url:    strings.TrimSuffix(strings.TrimRight(raw, "/"), "/v1"),
			model:  o.model,
			apiKey: o.apiKey,
		}
		if len(o.names) > 0 {
			t.name = o.names[i]
		}
		if len(o.starts) > 0 {
			t.start = o.starts[i]
		} else if slices.ContainsFunc(targets, func(other target) bool { return other.url == t.url }) {
			return nil, fmt.Errorf("--url %s is repeated: without --start, its second turn would hit the cache", raw)
		}
		targets = append(targets, t)
	}
	return targets, nil
}
