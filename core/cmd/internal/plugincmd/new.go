package plugincmd

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/userfile"
)

//go:embed scaffold
var scaffold embed.FS

// namePattern suits an engine, a folder and a Go module alike.
var namePattern = regexp.MustCompile(`^[a-z][a-z0-9]*([_-][a-z0-9]+)*$`)

const nextSteps = `Wrote the engine to %[1]s/. Its model repeats the prompt: put yours in main.go. Next:

  cd %[1]s
  go test
  go build
  %[2]s plugin run ./tacho-engine-%[1]s
  %[2]s serve --config tacho.hcl

The guide is %[3]s
`

func newCommand() *cobra.Command {
	var sdkDir string
	command := &cobra.Command{
		Use:     "new NAME",
		Short:   "Write a working engine in Go, in the folder NAME",
		Example: "  tacho plugin new mine\n  tacho plugin new mine --sdk ~/src/tacho",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) != 1:
				return errors.New("give the engine one name, as in: tacho plugin new mine")
			case !namePattern.MatchString(args[0]):
				return fmt.Errorf(`%q cannot name an engine. Begin with a letter, and use lower-case letters and digits, with "-" or "_" between words`, args[0])
			case slices.Contains(config.OwnEngines, args[0]):
				return fmt.Errorf("%q is the name of one of Tacho's own engines", args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			clone, err := findClone(command.Context(), sdkDir)
			if err != nil {
				return err
			}
			if err := write(args[0], clone); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), nextSteps, args[0], invocation(), filepath.Join(clone.Dir, "docs", "guide", "plugins.md"))
			return nil
		},
	}
	command.Flags().Var((*userfile.Flag)(&sdkDir), "sdk", "the `DIR` of a clone of Tacho (default: the one that holds this program, or the working directory)")
	return command
}

// invocation is a name for this program that still works in another folder.
func invocation() string {
	if path, err := filepath.Abs(os.Args[0]); err == nil && strings.ContainsRune(os.Args[0], filepath.Separator) {
		return path
	}
	return os.Args[0]
}

// write creates the engine's folder, and removes it again if anything fails.
func write(name string, c clone) (err error) {
	templates, err := template.ParseFS(scaffold, "scaffold/*")
	if err != nil {
		return err
	}
	if err := os.Mkdir(name, 0o777); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already. Choose another name, or run this in another folder", name)
	} else if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(name)
		}
	}()
	for _, t := range templates.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, map[string]any{"Name": name, "Clone": c}); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(name, strings.TrimSuffix(t.Name(), ".tmpl")), text.Bytes(), 0o666); err != nil {
			return err
		}
	}
	return nil
}
