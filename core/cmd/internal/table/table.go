// Package table prints tables and untrusted text, such as the names of files and models, safely on a terminal.
package table

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Write aligns the columns.
func Write(out io.Writer, rows [][]string) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Printable(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// Printable escapes, as in \x1b, the characters that could control a terminal, end a line or reverse the text's
// direction.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text { // A stray byte becomes the replacement character.
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Bytes is like "91 MB".
func Bytes(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

// Size is [Bytes] for a cell, with a dash for none.
func Size(n int64) string {
	if n == 0 {
		return "-"
	}
	return Bytes(n)
}
