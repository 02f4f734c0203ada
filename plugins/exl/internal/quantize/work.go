package quantize

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// workFolder, inside the output, holds the finished parts until all are there.
const workFolder = "unfinished"

// workLayout must be raised whenever the same recipe starts to give different parts.
const workLayout = 3

// recipe is all that the output depends on. Work is resumed only under the same one.
type recipe struct {
	Layout      int     `json:"layout"`
	Bits        float64 `json:"bits"`
	HeadBits    int     `json:"head_bits"`
	Model       string  `json:"model"`
	Calibration string  `json:"calibration"`
}

func newRecipe(j *job, weightsDigest string, rows [][]int32) recipe {
	digest := func(value any) string {
		text, _ := json.Marshal(value)
		return fmt.Sprintf("%x", sha256.Sum256(text))
	}
	return recipe{workLayout, j.Bits, j.HeadBits, digest([]any{weightsDigest, j.Model}), digest(rows)}
}

// differences describes how the earlier recipe differs from this one, for an error message.
func (r recipe) differences(earlier recipe) string {
	switch {
	case earlier.Model != r.Model:
		return "on another model"
	case earlier.Bits != r.Bits || earlier.HeadBits != r.HeadBits:
		return fmt.Sprintf("with --bits %v --head-bits %d", earlier.Bits, earlier.HeadBits)
	}
	return "with other calibration text"
}

// checkVacant allows a folder that is new, empty, or has unfinished work.
func checkVacant(out string) error {
	entries, err := os.ReadDir(out)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("the output folder: %w", err)
	}
	if _, err := os.Stat(filepath.Join(out, workFolder, lockFile)); err == nil {
		return nil
	}
	// File managers and file systems leave these in a folder that its owner sees as empty.
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".DS_Store" || e.Name() == "lost+found" })
	if len(entries) > 0 {
		return fmt.Errorf("%s: the output folder is in use: it holds %s. Name a new or empty one", out, entries[0].Name())
	}
	return nil
}

const (
	lockFile      = "quantize.lock"
	partExtension = ".part"
)

// work is the folder of finished parts. A lock keeps it to one process at a time.
type work struct {
	dir  string
	lock *flock.Flock
}

func lockWork(out string, r recipe) (*work, error) {
	dir := filepath.Join(out, workFolder)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("the output folder: %w", err)
	}
	w := &work{dir, flock.New(filepath.Join(dir, lockFile))}
	if locked, err := w.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("the output folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("%s: the output folder is in use: another tacho quantize is writing there", out)
	}
	if err := w.checkRecipe(r); err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

func (w *work) checkRecipe(r recipe) error {
	path := filepath.Join(w.dir, "recipe.json")
	var earlier recipe
	text, err := os.ReadFile(path)
	// An empty file is from a run that ended before it could do anything.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return writeJSON(path, r)
	}
	if err == nil {
		err = json.Unmarshal(text, &earlier)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if earlier.Layout != r.Layout {
		return w.startOver(path, r)
	}
	if earlier != r {
		return fmt.Errorf("%s: the output folder is in use: it holds unfinished work %s. Repeat that command, or remove the folder",
			filepath.Dir(w.dir), r.differences(earlier))
	}
	return nil
}

// startOver drops the parts that another release saved.
func (w *work) startOver(recipePath string, r recipe) error {
	entries, err := os.ReadDir(w.dir)
	for _, e := range entries {
		if filepath.Ext(e.Name()) == partExtension {
			err = cmp.Or(err, os.Remove(filepath.Join(w.dir, e.Name())))
		}
	}
	if err != nil {
		return err
	}
	return writeJSON(recipePath, r)
}

func (w *work) release() { _ = w.lock.Unlock() }

func (w *work) path(part string) string { return filepath.Join(w.dir, part+partExtension) }

func (w *work) open(part string) (*hf.Weights, error) { return hf.OpenShard(w.path(part)) }

// has reports whether a part has been saved. It is false for a damaged part, so that it is made again.
func (w *work) has(part string) bool {
	saved, err := w.open(part)
	return err == nil && saved.Close() == nil
}

// stage creates an empty staging folder.
func (w *work) stage() (string, error) {
	dir := filepath.Join(w.dir, "stage")
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	return dir, os.Mkdir(dir, 0o755)
}

func (w *work) save(part string, write func(*checkpoint.Writer) error) error {
	stage, err := w.stage()
	if err != nil {
		return err
	}
	out := &checkpoint.Writer{Dir: stage, ShardBytes: 1 << 62}
	defer out.Discard()
	if err := write(out); err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	return os.Rename(filepath.Join(stage, hf.WeightsFile), w.path(part))
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
