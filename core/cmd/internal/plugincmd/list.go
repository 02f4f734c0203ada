package plugincmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/sdk"
)

func listCommand() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:     "list",
		Short:   "Print each engine's version, abilities, options and request keys",
		Example: "  tacho plugin list\n  tacho plugin list --config tacho.hcl",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			engines, err := describeAll(command.Context(), config.Options{File: file}.FromVariables(host.Environ).File)
			for _, name := range slices.Sorted(maps.Keys(engines)) {
				engines[name].print(command.OutOrStdout(), name)
			}
			if len(engines) == 0 && err == nil {
				return errors.New("there is no tacho-engine-NAME beside tacho or on PATH")
			}
			return err
		},
	}
	command.Flags().StringVarP(&file, "config", "c", "", "also list the engine blocks of this HCL `FILE`")
	return command
}

// engine is an engine's description of itself, or the error from starting it.
type engine struct {
	program string
	plugin  sdk.Plugin
	err     error
}

// describeAll starts each engine briefly. If the config has errors, it starts only the engine blocks that "tacho check"
// would, since an error may be in a block's checksum.
func describeAll(ctx context.Context, file string) (engines map[string]engine, err error) {
	engines = map[string]engine{}
	var blocks map[string]config.Engine
	ask := func(name string, declared map[string]config.Engine) (sdk.Plugin, error) {
		if _, asked := engines[name]; !asked {
			engines[name], blocks = describe(ctx, name, declared), declared
		}
		return engines[name].plugin, engines[name].err
	}
	if file != "" {
		o := unchecked(config.Options{File: file})
		o.Describe = ask
		var c *config.Config
		if c, err = config.Load(o); err == nil {
			blocks = c.Engines
		} else if len(engines) == 0 {
			return nil, err
		}
	}
	for _, name := range slices.AppendSeq(host.Installed(), maps.Keys(blocks)) {
		if _, declared := blocks[name]; err == nil || !declared {
			_, _ = ask(name, blocks)
		}
	}
	return engines, err
}

func describe(ctx context.Context, name string, blocks map[string]config.Engine) engine {
	e := engine{program: strings.Join(blocks[name].Command, " ")}
	if e.program == "" {
		e.program, _ = host.Find(name) // Start reports the same error.
	}
	process, err := host.Launcher{Blocks: blocks, Log: newLogger(hclog.Error)}.Start(ctx, name)
	if e.err = err; err == nil {
		process.Kill()
		e.plugin = process.Plugin
	}
	return e
}

func (e engine) print(out io.Writer, name string) {
	defer fmt.Fprintln(out)
	if e.err != nil {
		fmt.Fprintf(out, "%s  %s\n  does not start: %s\n", name, e.program, strings.ReplaceAll(strings.TrimSpace(e.err.Error()), "\n", "\n    "))
		return
	}
	fmt.Fprintf(out, "%s %s  %s\n", name, e.plugin.Version, e.program)
	var abilities []string
	for field, value := range reflect.ValueOf(e.plugin.Abilities).Fields() {
		if !value.IsZero() {
			abilities = append(abilities, field.Name)
		}
	}
	fmt.Fprintf(out, "  abilities: %s\n", cmp.Or(strings.Join(abilities, ", "), "none declared"))
	printSchema(out, "options", e.plugin.Options)
	printSchema(out, "request keys", e.plugin.Params)
	if e.plugin.AnyParams {
		fmt.Fprintln(out, "  takes any other request key")
	}
}

var typeNames = map[sdk.FieldType]string{
	sdk.TypeString: "string", sdk.TypeInt: "integer", sdk.TypeFloat: "number", sdk.TypeBool: "bool",
	sdk.TypePath: "path", sdk.TypeSource: "source",
}

func printSchema(out io.Writer, title string, schema sdk.Schema) {
	if len(schema) == 0 {
		return
	}
	fmt.Fprintf(out, "  %s:\n", title)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	for _, f := range schema {
		kind, doc := typeNames[f.Type], f.Doc
		if f.List {
			kind += " list"
		}
		if least, ok := f.Min.Get(); ok {
			kind += " ≥" + strconv.FormatFloat(least, 'f', -1, 64)
		}
		if most, ok := f.Max.Get(); ok {
			kind += " ≤" + strconv.FormatFloat(most, 'f', -1, 64)
		}
		if len(f.Choices) > 0 {
			doc += " [" + strings.Join(f.Choices, "|") + "]"
		}
		fmt.Fprintf(table, "    %s\t%s\t%s\n", f.Name, kind, doc)
	}
}
