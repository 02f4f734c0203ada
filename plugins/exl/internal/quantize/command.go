package quantize

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/term"
)

// Main is the subcommand that tacho quantize runs.
func Main(args []string) error {
	o := Options{Log: hclog.New(nil)}
	flags := flag.NewFlagSet("quantize", flag.ExitOnError)
	flags.StringVar(&o.Source, "source", "", "the model's folder")
	flags.StringVar(&o.Out, "out", "", "the folder to write")
	flags.Float64Var(&o.Bits, "bits", 0, "mean bits for a weight")
	flags.IntVar(&o.HeadBits, "head-bits", 0, "bits for a weight of the head")
	flags.StringVar(&o.Calibration, "calibration", "", "a text file")
	listOnly := flags.Bool("list", false, "only check the rest, and print the files that the source needs")
	_ = flags.Parse(args)
	if *listOnly {
		j, err := plan(o)
		if err == nil {
			fmt.Println(strings.Join(j.Files(), "\n"))
		}
		return err
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		o.Terminal = os.Stderr
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends even a wait on a pipe.
	return Run(ctx, o)
}
