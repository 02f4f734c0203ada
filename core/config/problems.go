package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// origin is where a value was written: a line of the file, a variable or a flag.
type origin struct {
	name string
	// line is 0 outside the file.
	line int
	// dir is where relative paths start.
	dir string
}

func (o origin) String() string {
	if o.line == 0 {
		return o.name
	}
	return fmt.Sprintf("%s:%d", o.name, o.line)
}

type problem struct {
	at      origin
	path    keyPath
	message string
}

// problems collects mistakes, so that one run reports them all.
type problems []problem

func (p *problems) add(at origin, path keyPath, format string, args ...any) {
	// Errors from HCL and from engines may span lines.
	message := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	*p = append(*p, problem{at, path, message})
}

// failed reports whether a key, or anything in a block, has a problem already.
// Checks use it so that one mistake does not show as several.
func (p *problems) failed(path keyPath) bool {
	return slices.ContainsFunc(*p, func(q problem) bool { return path.contains(q.path) })
}

// err lists the problems: flags and variables by name, then the file by line.
func (p *problems) err() error {
	slices.SortFunc(*p, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.at.line, b.at.line), cmp.Compare(a.at.name, b.at.name), cmp.Compare(a.message, b.message))
	})
	var errs []error
	// A mistake in model_defaults is met once for each model.
	for _, q := range slices.CompactFunc(*p, func(a, b problem) bool { return a.at == b.at && a.message == b.message }) {
		errs = append(errs, fmt.Errorf("%s: %s", q.at, q.message))
	}
	return errors.Join(errs...)
}

// sentence returns an error's text with a full stop, so that a suggestion can follow it.
func sentence(err error) string {
	text := strings.TrimSpace(err.Error())
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}
