package eval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/userfile"
)

type options struct {
	model, reference config.Options
	text             string
	context          int
	json             bool
}

// Command returns "eval".
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "eval SOURCE... --text FILE [--reference SOURCE]",
		Short: "Measure perplexity, and KL divergence from a reference",
		Example: "  tacho eval ./smol-exl3 --reference HuggingFaceTB/SmolLM2-135M-Instruct --text sample.txt\n" +
			"  tacho eval ./model:Q4_0 ./model:Q6_K --reference ./model --reference-engine exl --text sample.txt --json",
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, sources []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			figures, err := o.run(ctx, sources)
			if ctx.Err() != nil {
				return errors.New("interrupted")
			} else if err != nil {
				return err
			}
			return o.print(figures)
		},
	}
	flags := command.Flags()
	flags.Var((*userfile.Flag)(&o.text), "text", "the text `FILE` to predict")
	flags.IntVar(&o.context, "context", 512, "cut the text into windows of `N` tokens")
	flags.BoolVar(&o.json, "json", false, "print a line of JSON for each SOURCE")
	flags.StringVar(&o.model.Engine, "engine", "", "the `NAME` of each SOURCE's engine (default: exl for EXL3, otherwise ggml)")
	flags.StringArrayVar(&o.model.Set, "set", nil, "a config key of each SOURCE as `KEY=VALUE`, such as options.kv_type=q8; repeatable")
	flags.StringVar(&o.reference.Source, "reference", "", "the `SOURCE` to compare with; plain safetensors are not quantized")
	flags.StringVar(&o.reference.Engine, "reference-engine", "", "the `NAME` of the reference's engine")
	flags.StringArrayVar(&o.reference.Set, "reference-set", nil, "a config key of the reference as `KEY=VALUE`; repeatable")
	_ = command.MarkFlagRequired("text")
	return command
}

func (o options) run(ctx context.Context, sources []string) ([]Figures, error) {
	switch {
	case o.context < 2:
		return nil, errors.New("--context must be at least 2")
	case o.reference.Source == "" && (o.reference.Engine != "" || len(o.reference.Set) > 0):
		return nil, errors.New("--reference-engine and --reference-set need a --reference")
	}
	text, err := ReadText(o.text)
	if err != nil {
		return nil, fmt.Errorf("--text: %w", err)
	}
	models := loader{context: o.context}
	defer models.close()
	e := Evaluation{Text: text, Context: o.context}
	for _, o.model.Source = range sources {
		model, err := models.load(ctx, o.model, false)
		if err != nil {
			return nil, err
		}
		e.Models = append(e.Models, model)
	}
	if o.reference.Source != "" {
		reference, err := models.load(ctx, o.reference, true)
		if err != nil {
			return nil, fmt.Errorf("the reference: %w", err)
		}
		e.Reference = &reference
	}
	e.Progress = logScoring(models.log)
	return e.Run(ctx)
}

func (o options) print(figures []Figures) error {
	if !o.json {
		return WriteTable(os.Stdout, figures)
	}
	for _, f := range figures {
		if err := json.NewEncoder(os.Stdout).Encode(f); err != nil {
			return err
		}
	}
	return nil
}

func logScoring(log hclog.Logger) func(done, total int) {
	const interval = 5 * time.Second
	var began, logged time.Time
	return func(done, total int) {
		switch spent := time.Since(began); {
		case done == 0:
			began = time.Now()
			log.Info("scoring", "tokens", total)
		case done == total:
			log.Info("scored", "took", spent.Round(time.Millisecond))
		case time.Since(logged) >= interval:
			left := spent / time.Duration(done) * time.Duration(total-done)
			log.Info("scoring", "done", fmt.Sprintf("%d%%", 100*done/total), "left", left.Round(time.Second))
		default:
			return
		}
		logged = time.Now()
	}
}
