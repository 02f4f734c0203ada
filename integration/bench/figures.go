package main

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// printf prints a line of results.
func printf(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) }

// printTable aligns rows whose cells are separated by tabs.
func printTable(rows []string) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(w, "\n%s\n", strings.Join(rows, "\n"))
	_ = w.Flush()
}

func parseNumber(text string) float64 { return must(strconv.ParseFloat(text, 64)) }

// rotated yields the items with their indexes, starting further along in each round, so that none is always first.
func rotated[T any](items []T, round int) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for n := range items {
			if i := (n + round) % len(items); !yield(i, items[i]) {
				return
			}
		}
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile uses the nearest rank.
func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

// spread gives the median and the range, with that many decimals.
func spread(values []float64, decimals int) string {
	return fmt.Sprintf("%.[1]*[2]f (%.[1]*[3]f-%.[1]*[4]f)", decimals, median(values), slices.Min(values), slices.Max(values))
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// ratios divides each value by its counterpart.
func ratios(values, by []float64) (quotients []float64) {
	for i := range values {
		quotients = append(quotients, values[i]/by[i])
	}
	return quotients
}
