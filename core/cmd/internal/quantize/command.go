// Package quantize is "tacho quantize". It downloads the source, and leaves the work to the exl engine's program.
package quantize

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/internal/userfile"
)

// Command returns "quantize".
func Command() *cobra.Command {
	var (
		bits             float64
		headBits         int
		out, calibration string
	)
	command := &cobra.Command{
		Use:     "quantize SOURCE --bits N --out DIR",
		Short:   "Write an EXL3 checkpoint; run it again to resume",
		Example: "  tacho quantize HuggingFaceTB/SmolLM2-135M-Instruct --bits 4 --out smol-exl3",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return quantize(ctx, args[0], fmt.Sprint("-bits=", bits), fmt.Sprint("-head-bits=", headBits), "-out="+out, "-calibration="+calibration)
		},
	}
	flags := command.Flags()
	flags.Float64Var(&bits, "bits", 0, "the mean bits for a weight of the layers: `N` from 1 to 8, such as 3.5")
	flags.IntVar(&headBits, "head-bits", 6, "the bits for a weight of the head: `N` from 1 to 8, or 16 to leave it plain")
	flags.Var((*userfile.Flag)(&out), "out", "a new or empty `DIR`")
	flags.Var((*userfile.Flag)(&calibration), "calibration", "a text `FILE` like the model's work (default: built-in prose, code and chat)")
	_ = command.MarkFlagRequired("bits")
	_ = command.MarkFlagRequired("out")
	return command
}

// quantize downloads the files that the exl engine's program asks for, and then execs that program.
func quantize(ctx context.Context, written string, flags ...string) error {
	program, err := host.Find("exl")
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	source, err := hub.ParseSource(written, dir)
	if err != nil {
		return err
	}
	if source.Type != "" {
		return fmt.Errorf("%s: %s is a GGUF type, which is already quantized or converted: name the original safetensors", written, source.Type)
	}
	snapshot, err := hub.New(setup.Logger("info"), os.Stderr).Peek(ctx, source)
	if errors.Is(err, hub.ErrGGUFNotCached) {
		return fmt.Errorf("%s: already quantized (GGUF): name the original safetensors", written)
	} else if err != nil {
		return err
	}
	args := append([]string{"quantize", "-source=" + snapshot.Source.Path}, flags...)
	files, err := exec.CommandContext(ctx, program, append(args, "-list")...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return errors.New(strings.TrimSpace(string(exit.Stderr)))
	} else if err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	if err := snapshot.Fetch(ctx, strings.Split(strings.TrimSpace(string(files)), "\n")); err != nil {
		return err
	}
	return syscall.Exec(program, append([]string{program}, args...), os.Environ())
}
