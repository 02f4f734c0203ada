package quantize

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/sdk"
)

//go:embed calibration/*.txt
var builtInText embed.FS

const (
	maxRowTokens = 1024
	// The hidden states of all rows are in memory at once.
	maxRows  = 128
	maxBytes = 32 << 20
	// With fewer tokens, even a small model overfits the calibration text.
	minTokens = 4096
	// One row of random tokens is added for every so many rows of text, to cover inputs that the text lacks.
	textRowsPerRandom = 7
)

func defaultText() string {
	var text []byte
	names, _ := fs.Glob(builtInText, "*/*")
	for _, name := range names {
		content, _ := builtInText.ReadFile(name)
		text = append(append(text, content...), '\n')
	}
	return string(text)
}

func readCalibration(path string) (string, error) {
	if path == "" {
		return defaultText(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("the calibration text: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("the calibration text: %w", err)
	case len(text) > maxBytes:
		return "", fmt.Errorf("%s: the calibration text is larger than %d MiB, and about half a megabyte of it would be used", path, maxBytes>>20)
	case !utf8.Valid(text) || slices.Contains(text, 0):
		return "", fmt.Errorf("%s: the calibration text is not UTF-8 text: save it as that", path)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}

// calibrationRows tokenizes the text and cuts it into rows of equal length, each with a BOS if the model uses one.
func (j *job) calibrationRows(ctx context.Context) ([][]int32, error) {
	text, err := readCalibration(j.Calibration)
	if err != nil {
		return nil, err
	}
	vocab, marks, err := tokenizer.Load(j.Folder, j.Model.Vocab)
	if err != nil {
		return nil, err
	}
	var begin []int32
	if marks.AddBOS {
		if begin, err = vocab.Tokenize(ctx, sdk.Prompt{{Control: marks.BOS}}); err != nil {
			return nil, err
		}
	}
	tokens, err := vocab.Tokenize(ctx, sdk.Prompt{{Text: text}})
	if err != nil {
		return nil, err
	}
	if len(tokens) < minTokens {
		return nil, fmt.Errorf("%s: too little calibration text: it has %d tokens, and at least %d are needed",
			cmp.Or(j.Calibration, "the built-in text"), len(tokens), minTokens)
	}
	length := max(min(maxRowTokens, j.Model.TrainedContext)-len(begin), 1)
	count := min(len(tokens)/length, maxRows*textRowsPerRandom/(textRowsPerRandom+1))
	var rows [][]int32
	for i := range count {
		rows = append(rows, slices.Concat(begin, tokens[i*len(tokens)/count:][:length]))
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range count / textRowsPerRandom {
		row := slices.Clone(begin)
		for range length {
			row = append(row, random.Int32N(int32(j.Model.Vocab)))
		}
		rows = append(rows, row)
	}
	return rows, nil
}
