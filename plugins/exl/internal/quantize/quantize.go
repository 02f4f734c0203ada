// Package quantize writes an EXL3 checkpoint from an unquantized one. It holds one layer in memory at a time, and saves
// each when it is finished, so that an interrupted run can resume. Start at [Run]. Package ldlq quantizes each matrix.
package quantize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/fileid"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
)

// Options configures a run.
type Options struct {
	Source, Out string
	// Bits is the mean for the layers' matrices, and may be a fraction.
	Bits     float64
	HeadBits int
	// Calibration is a text file, or empty for the built-in text.
	Calibration string

	Log hclog.Logger
	// Terminal, if set, gets a progress bar.
	Terminal io.Writer
}

// job is one run.
type job struct {
	Options
	*checkpoint.Checkpoint
	weights *checkpoint.Weights
	// source is verified before anything that was computed from it is kept.
	source   fileid.ID
	config   cpu.Config
	work     *work
	progress *progress

	// bits has an entry for each matrix to quantize.
	bits     map[string]int
	meanBits float64
	// sequences are the calibration rows, with the hidden states that enter the next layer.
	sequences []cpu.Sequence
}

// plan validates the options and the source's config, which needs neither the tokenizer nor the weights.
func plan(o Options) (j *job, err error) {
	if !(o.Bits >= minBits && o.Bits <= maxBits) {
		return nil, fmt.Errorf("--bits is %v, and must be from %d to %d", o.Bits, minBits, maxBits)
	}
	if (o.HeadBits < minBits || o.HeadBits > maxBits) && o.HeadBits != plainBits {
		return nil, fmt.Errorf("--head-bits is %d, and must be from %d to %d, or %d for a plain head", o.HeadBits, minBits, maxBits, plainBits)
	}
	j = &job{Options: o}
	if j.Checkpoint, err = checkpoint.OpenPlain(o.Source); err != nil {
		return nil, err
	}
	// It may be a pipe, which can be read only once.
	if _, err := os.Stat(o.Calibration); err != nil && o.Calibration != "" {
		return nil, fmt.Errorf("the calibration text: %w", err)
	}
	return j, checkVacant(o.Out)
}

// Run writes the checkpoint.
func Run(ctx context.Context, o Options) error {
	j, err := plan(o)
	if err != nil {
		return err
	}
	if j.weights, err = j.Weights(); err != nil {
		return err
	}
	defer j.weights.Close()
	rows, err := j.calibrationRows(ctx)
	if err != nil {
		return err
	}
	digests, err := os.MkdirTemp("", "tacho-quantize-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(digests)
	if j.source, err = fileid.Of(ctx, digests, j.Paths()...); err != nil {
		return err
	}
	digest, err := inspectWeights(ctx, j.weights.Tensors(), j.Model.Ignores)
	if err != nil {
		return err
	}
	mtpDigest, err := j.inspectMTP(ctx)
	if err != nil {
		return err
	}
	if j.work, err = lockWork(o.Out, newRecipe(j, digest+mtpDigest, rows)); err != nil {
		return err
	}
	defer j.work.release()
	if err = j.run(ctx, rows); errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err != nil {
		return fmt.Errorf("%w. The finished layers are kept, and the same command goes on from there", err)
	}
	return nil
}

func (j *job) run(ctx context.Context, rows [][]int32) (err error) {
	j.config = cpu.Config{Threads: native.NewThreads(0, native.Cores()), KVTokens: len(rows[0]), KVBits: 16}
	if j.config.Kernels, err = kernel.Choose(""); err != nil {
		return err
	}
	if j.config.Kernels == kernel.Portable {
		j.Log.Warn("this processor has no AVX2, so quantizing will be very slow")
	}
	j.bits, j.meanBits = allocate(j.Model, j.Bits)
	if j.HeadBits != plainBits {
		j.bits[j.Model.Head.Name] = j.HeadBits
	}
	if j.Model.MTP != nil {
		for _, l := range mtpPart(j.Model.MTP).linears() {
			j.bits[l.Name] = mtpBits
		}
	}
	j.Log.Info("quantizing", "source", j.Dir, "bits", hclog.Fmt("%.2f", j.meanBits), "head_bits", j.HeadBits,
		"calibration", hclog.Fmt("%d rows of %d tokens", len(rows), len(rows[0])))
	widest := slices.MaxFunc(j.Model.Linears(), func(a, b model.Linear) int { return a.In - b.In }).In
	if tokens := len(rows) * len(rows[0]); tokens < widest {
		j.Log.Warn("a matrix has more inputs than calibration has tokens, so more text would give a better quant", "inputs", widest, "tokens", tokens)
	}
	if j.sequences, err = j.embed(rows); err != nil {
		return err
	}
	if err := j.quantizeAll(ctx); err != nil {
		return err
	}
	if err := j.assemble(ctx, rows); err != nil {
		return err
	}
	j.Log.Info("done", "checkpoint", j.Out)
	return nil
}

// embed reads only the rows of the embedding that are needed.
func (j *job) embed(rows [][]int32) ([]cpu.Sequence, error) {
	m, err := j.weights.Matrix(j.Model.Embedding)
	if err != nil {
		return nil, err
	}
	sequences := make([]cpu.Sequence, len(rows))
	for i, row := range rows {
		sequences[i] = cpu.Sequence{Tokens: row, Hidden: make([]float32, len(row)*m.In)}
		for at, id := range row {
			vector, err := m.Row(int(id))
			if err != nil {
				return nil, err
			}
			j.config.Kernels.Add(sequences[i].Hidden[at*m.In:][:m.In], vector, j.Model.EmbeddingScale)
		}
	}
	return sequences, nil
}
