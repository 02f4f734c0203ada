package bandwidth

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// history holds a device's latest measurements. A busy machine only ever lowers one, so the best counts. Old ones are
// dropped, so that a machine which has become slower is noticed.
type history struct {
	Speeds []int64   `json:"bytes_per_second"`
	Last   time.Time `json:"last"`
}

const keptSpeeds = 8

// due reports whether to measure again. The wait is a minute at first. Each measurement after the first makes it four
// times as long, up to a day.
func (h history) due(now time.Time) bool {
	later := min(max(len(h.Speeds)-1, 0), keptSpeeds)
	return now.Before(h.Last) || now.Sub(h.Last) >= min(time.Minute<<(2*later), 24*time.Hour)
}

func (h *history) add(speed int64) {
	h.Speeds = append(h.Speeds[max(len(h.Speeds)+1-keptSpeeds, 0):], speed)
}

func (h history) best() int64 { return slices.Max(append([]int64{0}, h.Speeds...)) }

func (d Device) path(dir string) string {
	return filepath.Join(dir, "bandwidth", fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(d.hardware))))
}

// loadHistory returns an empty history if the file is missing or damaged.
func (d Device) loadHistory(dir string) (h history) {
	if text, err := os.ReadFile(d.path(dir)); err != nil || json.Unmarshal(text, &h) != nil {
		return history{}
	}
	return h
}

// saveHistory ignores errors, since the next load then just measures again.
func (d Device) saveHistory(dir string, h history) {
	path := d.path(dir)
	if dir == "" || os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return
	}
	// Other processes of the engine may be reading the file.
	file, err := os.CreateTemp(filepath.Dir(path), "partial")
	if err != nil {
		return
	}
	if cmp.Or(json.NewEncoder(file).Encode(h), file.Close()) != nil || os.Rename(file.Name(), path) != nil {
		_ = os.Remove(file.Name())
	}
}
