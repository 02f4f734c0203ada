// Command install-peer installs Debian's llama.cpp tools, on the library version that the ggml engine uses,
// for tests and benchmarks to compare with. It writes a wrapper for each tool in DIR/bin.
//
//	install-peer DIR
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/debian"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

var (
	packages = []string{"llama.cpp-tools", "llama.cpp-tools-extra", "llama.cpp-tests"}
	tools    = []string{
		"llama-server", "llama-bench", "llama-batched-bench", "llama-quantize", "llama-gguf-split", "llama-tokenize", "llama-imatrix",
	}
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: install-peer DIR")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "install-peer:", err)
		os.Exit(1)
	}
}

func run(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	tree := debian.Tree(install.Dir(dir, "programs"))
	if err := tree.Install(ctx, packages...); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(dir, "bin"), 0o755); err != nil {
		return err
	}
	usr := filepath.Join(string(tree), "usr")
	programs := []string{filepath.Join(usr, "libexec", filepath.Base(tree.LibDir()), "llama.cpp-tests", "test-llama-archs")}
	for _, tool := range tools {
		programs = append(programs, filepath.Join(usr, "bin", tool))
	}
	for _, program := range programs {
		if err := writeWrapper(filepath.Join(dir, "bin", filepath.Base(program)), append(tree.Command(), program)); err != nil {
			return err
		}
	}
	return nil
}

// writeWrapper writes a script that becomes the command, so that a signal reaches the tool itself.
func writeWrapper(path string, command []string) error {
	script := "#!/bin/sh\nexec"
	for _, word := range command {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	script += ` "$@"` + "\n"
	if old, _ := os.ReadFile(path); string(old) == script {
		return nil // a test may be running it
	}
	return os.WriteFile(path, []byte(script), 0o755)
}
