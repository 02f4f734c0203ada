package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/cmd/internal/table"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk/ggufname"
)

type row struct {
	name, kind string
	// own is the part of size that Tacho downloaded or converted.
	size, own    int64
	source, note string
}

// List prints the models that have names, then Tacho's other downloads, and then the conversions.
func (v *Inventory) List(ctx context.Context, out io.Writer) error {
	var rows []row
	named, notes := map[hub.Source]bool{}, v.inspectAll(ctx)
	for _, name := range slices.Sorted(maps.Keys(v.config.Models)) {
		m := v.config.Models[name]
		r := v.modelRow(ctx, name, m)
		if d, ok := v.downloadOf(m.Source); ok {
			r.size, r.own, named[d.Source] = d.Size, d.Own, true
			if d.Incomplete && m.Unchecked == nil {
				r.note = "incomplete"
			}
		}
		r.note = cmp.Or(r.note, notes[name])
		rows = append(rows, r)
	}
	for _, record := range v.records {
		if m, _ := config.Lookup(v.config.Models, record.Name); !m.Found {
			size, note := v.store.Size(record), "incomplete"
			if record.Ready {
				note = "not served"
			}
			rows = append(rows, row{record.Name, "pulled", size, size, record.From(), note})
		}
	}
	for _, d := range v.downloads {
		if !named[d.Source] && d.Own > 0 {
			r := row{d.Source.String(), "download", d.Size, d.Own, "Hugging Face", ""}
			if d.Incomplete {
				r.note = "incomplete"
			}
			rows = append(rows, r)
		}
	}
	for _, c := range v.conversions {
		rows = append(rows, v.conversionRow(c))
	}
	cells := [][]string{{"NAME", "KIND", "SIZE", "REMOVABLE", "SOURCE"}}
	for _, r := range rows {
		if r.note != "" {
			r.source = strings.TrimSpace(r.source + " (" + r.note + ")")
		}
		cells = append(cells, []string{r.name, r.kind, table.Size(r.size), table.Size(r.own), r.source})
	}
	return table.Write(out, cells)
}

func (v *Inventory) modelRow(ctx context.Context, name string, m config.Model) row {
	r := row{name: name, kind: "block", source: m.Source}
	if record, ok := v.record(name); ok && m.Found && record.Ready {
		r.kind, r.source, r.own = "pulled", record.From(), v.store.Size(record)
	} else if m.Found {
		r.kind = "found"
	}
	var err error
	if r.size = r.own; m.Source == "" && m.Engine != "" {
		r.source = "the engine " + m.Engine
	} else if m.Source != "" && r.own == 0 {
		r.size, r.note, err = v.measure(ctx, m.Source)
	}
	if m.Unchecked != nil {
		err = m.Unchecked
	}
	if err != nil {
		r.note = "error: " + err.Error()
	}
	return r
}

// measure adds up a source's weights.
func (v *Inventory) measure(ctx context.Context, written string) (size int64, note string, _ error) {
	source, err := hub.ParseSource(written, v.config.Dir)
	if err != nil {
		return 0, "", err
	}
	snapshot, err := v.hub.Cached(ctx, source)
	if err != nil && source.Repo != "" {
		return 0, "not downloaded", nil
	} else if err != nil {
		return 0, "", err
	}
	path := snapshot.Source.Path
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return folderSize(path, source.Type), "", nil
	}
	parts := []string{path}
	if ggufname.Is(path) {
		parts = ggufname.Parts(path)
	}
	for _, part := range parts {
		info, err := os.Stat(part)
		if errors.Is(err, fs.ErrNotExist) {
			return size, "", fmt.Errorf("%s is missing", filepath.Base(part))
		} else if err != nil {
			return size, "", err
		}
		size += info.Size()
	}
	return size, "", nil
}

// folderSize is that of the GGUF model which the folder gives, or else of its files.
func folderSize(dir, typ string) (size int64) {
	sizes, checkpoint := hub.FolderFiles(dir), false
	for name, bytes := range sizes {
		if !strings.Contains(name, "/") && !ggufname.Is(name) {
			size, checkpoint = size+bytes, checkpoint || filepath.Ext(name) == ".safetensors"
		}
	}
	if models := ggufname.List(sizes).Models().Tagged(typ); len(models) > 0 && (!checkpoint || typ != "") {
		return models[0].Size
	}
	return size
}

func (v *Inventory) conversionRow(c conversion) row {
	r := row{name: c.Name, kind: "conversion", size: c.Size, own: c.Size}
	sources := slices.Clone(c.Sources)
	for _, d := range v.downloads {
		for _, path := range d.Paths {
			if i := slices.Index(sources, resolved(path)); i >= 0 {
				sources[i] = hub.Source{Repo: d.Source.Repo, Revision: d.Source.Revision}.String()
			}
		}
	}
	r.source = strings.Join(slices.Compact(sources), ", ")
	if _, err := os.Stat(c.Path); err != nil {
		r.note = "incomplete"
	} else if c.Unreachable != "" {
		r.note = c.Unreachable + ", so the next load removes it"
	} else if len(sources) == 0 {
		r.source = "unknown"
	}
	return r
}
