package plugincmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/tacho/tacho"

// clone describes a local clone of Tacho. A new engine builds against one, because the module is not published at its
// import path.
type clone struct {
	Dir, GoVersion string
	// Requires holds "path version" for each module that the SDK imports, and Sums their checksums.
	Requires []string
	Sums     string
}

// findClone looks in and above dir or, without one, around this program and the working directory.
func findClone(ctx context.Context, dir string) (clone, error) {
	starts := []string{dir}
	if dir == "" {
		self, _ := os.Executable()
		self, _ = filepath.EvalSymlinks(self)
		starts = []string{filepath.Dir(self), "."}
	} else if _, err := os.Stat(dir); err != nil {
		return clone{}, fmt.Errorf("--sdk: %w", err)
	}
	for _, start := range starts {
		at, err := filepath.Abs(start)
		for ; err == nil && at != filepath.Dir(at); at = filepath.Dir(at) {
			if text, _ := os.ReadFile(filepath.Join(at, "go.mod")); bytes.HasPrefix(text, []byte("module "+module+"\n")) {
				return readClone(ctx, at)
			}
		}
	}
	if dir != "" {
		return clone{}, fmt.Errorf("--sdk: %s is not in a clone of Tacho, whose go.mod names %s", dir, module)
	}
	return clone{}, errors.New("a new engine builds against a clone of Tacho, and neither this program nor the working directory is in one. Name it with --sdk DIR")
}

func readClone(ctx context.Context, dir string) (clone, error) {
	var stderr bytes.Buffer
	list := exec.CommandContext(ctx, "go", "list", "-deps", "-f",
		"{{with .Module}}{{if .Main}}go {{.GoVersion}}{{else}}{{.Path}} {{.Version}}{{end}}{{end}}", "./sdk/...")
	list.Dir, list.Env, list.Stderr = dir, append(os.Environ(), "GOWORK=off"), &stderr
	output, err := list.Output()
	if err != nil {
		return clone{}, fmt.Errorf("asking Go what the SDK imports: %w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	sums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	c := clone{Dir: dir, Sums: string(sums)}
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(output)), "\n"))) {
		if version, ok := strings.CutPrefix(line, "go "); ok {
			c.GoVersion = version
		} else {
			c.Requires = append(c.Requires, line)
		}
	}
	return c, err
}
