package bench

import (
	"fmt"
	"io"
	"text/tabwriter"
)

func (c comparison) print(out io.Writer) error {
	first := c.Servers[0]
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n%s (%s)\n", c.Workload, c.Unit)
	fmt.Fprintln(w, "server\truns\tmedian\tmin-max\tratio\tdecode/s\tprompt\toutput\tcached\tdrafted\taccepted\ttimings gap")
	for _, s := range c.Servers {
		fmt.Fprintf(w, "%s\t%d\t%.2f\t%.2f-%.2f\t%s\t%s\t", s.Name, len(s.Runs), s.Median, s.Min, s.Max, cell("%.3f", s.Ratio), cell("%.2f", s.Decode))
		for _, count := range []*float64{s.Prompt, s.Output, s.Cached, s.Drafted, s.Accepted} {
			fmt.Fprint(w, cell("%.0f", count), "\t")
		}
		if s.Gap == nil {
			fmt.Fprintln(w, "-")
		} else {
			fmt.Fprintf(w, "%.1f ms (%.2f%%)\n", s.Gap.MS, s.Gap.Percent)
		}
	}
	if len(c.Servers) > 1 {
		fmt.Fprintf(w, "%s is %.3fx as fast as the best other, %s\n", first.Name, c.RatioToBest, c.Best)
	}
	return w.Flush()
}

func cell(format string, value *float64) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprintf(format, *value)
}
