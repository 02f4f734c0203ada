package inventory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/cmd/internal/table"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
)

// removal is one run of "tacho rm".
type removal struct {
	*Inventory
	out io.Writer
	// names are the command's arguments. gone holds the conversions, downloads and pulled names that have been removed.
	names []string
	gone  map[string]bool
	freed int64
	// acted is set if something was removed for the current name, now or for an earlier name.
	acted bool
}

// Remove removes what Tacho downloaded or converted for each name, and prints it. A name that fails stops no other.
func (v *Inventory) Remove(ctx context.Context, out io.Writer, names []string) (failures error) {
	r := &removal{Inventory: v, out: out, names: names, gone: map[string]bool{}}
	for _, name := range names {
		r.acted = false
		err := r.byName(ctx, name)
		if err == nil && !r.acted {
			err = errors.New("nothing was removed")
		}
		if err != nil {
			failures = errors.Join(failures, errors.New(table.Printable(name+": "+err.Error())))
		}
	}
	if r.freed > 0 {
		r.printf("freed %s", table.Size(r.freed))
	}
	return failures
}

func (r *removal) printf(format string, args ...any) {
	fmt.Fprintln(r.out, table.Printable(fmt.Sprintf(format, args...)))
}

func (r *removal) printOutcome(of string, o hub.Outcome) {
	if size := table.Bytes(o.Size); o.Kept != "" {
		r.printf("kept %s %s (%s): %s", of, o.Name, size, o.Kept)
	} else {
		r.freed, r.acted = r.freed+o.Size, true
		r.printf("removed %s %s (%s)", of, o.Name, size)
	}
}

// once runs a step unless it has already run for an earlier name.
func (r *removal) once(what string, step func() error) error {
	if r.gone[what] {
		r.acted = true
		return nil
	}
	err := step()
	r.gone[what] = err == nil && r.acted
	return err
}

// byName takes a name as "tacho list" shows it, or else a source.
func (r *removal) byName(ctx context.Context, name string) error {
	m, isModel := config.Lookup(r.config.Models, name)
	if record, ok := r.record(name); ok {
		return r.pulled(record.Name, func() error {
			if d, ok := r.downloadOf(record.Source); ok {
				return r.unlessShared(ctx, d)
			} else if source, err := hub.ParseSource(record.Source, ""); err == nil {
				r.printf("kept the files of %s, if there are any: %s", source, notRecorded(source.Repo))
			}
			return nil
		})
	} else if isModel && m.Source == "" {
		return errors.New("it has no files on this machine")
	} else if d, ok := r.downloadOf(m.Source); ok {
		return r.unlessShared(ctx, d)
	} else if isModel {
		return r.source(ctx, m.Source, r.config.Dir, m.Found)
	}
	if i := slices.IndexFunc(r.conversions, func(c conversion) bool { return c.Name == name || c.Path == name }); i >= 0 {
		return r.conversion(ctx, r.conversions[i])
	}
	// A folder with the same name must not hide a download that the list shows.
	if i := slices.IndexFunc(r.downloads, func(d hub.Download) bool { return d.Source.String() == name }); i >= 0 {
		return r.withPulledNames(ctx, r.downloads[i])
	}
	return r.source(ctx, name, r.workDir, true)
}

func (r *removal) pulled(name string, elsewhere func() error) error {
	return r.once("name "+name, func() error {
		err := r.store.Remove(name, elsewhere, func(o hub.Outcome) { r.printOutcome(name, o) })
		if err == nil {
			r.acted = true
			r.printf("removed the name %s", name)
		}
		return err
	})
}

// unlessShared removes a model's download, if no model that stays has the same one.
func (r *removal) unlessShared(ctx context.Context, d hub.Download) error {
	for _, name := range slices.Sorted(maps.Keys(r.config.Models)) {
		m := r.config.Models[name]
		// A model that is found in the cache is the download itself, and not a user of it.
		_, isPulled := r.record(name)
		asked := slices.ContainsFunc(r.names, func(n string) bool { return strings.TrimSuffix(n, ":latest") == strings.TrimSuffix(name, ":latest") })
		for _, source := range []string{m.Source, m.Draft.Source} {
			if other, ok := r.downloadOf(source); ok && other.Source == d.Source && !asked && (!m.Found || isPulled) {
				r.printf("kept %s (%s): the model %s uses it", d.Source, table.Bytes(d.Size), name)
				return nil
			}
		}
	}
	return r.download(ctx, d)
}

// withPulledNames also forgets the names that would download it again.
func (r *removal) withPulledNames(ctx context.Context, d hub.Download) error {
	var names []string
	for _, record := range r.records {
		if other, ok := r.downloadOf(record.Source); ok && other.Source == d.Source {
			names = append(names, record.Name)
		}
	}
	err := r.download(ctx, d)
	for i := 0; i < len(names) && err == nil; i++ {
		err = r.pulled(names[i], func() error { return nil })
	}
	return err
}

func (r *removal) download(ctx context.Context, d hub.Download) error {
	return r.once("download "+d.Source.String(), func() error {
		err := r.conversionsOf(ctx, d.Paths, d.Source.Type, d.Source)
		if err != nil {
			return err
		}
		foreign := false
		err = r.hub.Remove(d, func(o hub.Outcome) {
			foreign = foreign || o.Foreign
			r.acted = r.acted || !o.Foreign // Its claim on a shared file is gone.
			r.printOutcome(d.Source.Repo, o)
		})
		if foreign {
			r.printf("%s", howToRemove(d.Source.Repo))
		}
		return err
	})
}

func notRecorded(repo string) string {
	return "Tacho has no record of that download; " + howToRemove(repo)
}

func howToRemove(repo string) string {
	return "to remove all of the repository, whoever downloaded it, run: hf cache rm model/" + repo
}

// conversionsOf removes a checkpoint's conversions, except those of a type that a download other than leaving still
// uses.
func (r *removal) conversionsOf(ctx context.Context, paths []string, typ string, leaving hub.Source) error {
	for _, c := range r.conversions {
		needed := slices.ContainsFunc(r.downloads, func(d hub.Download) bool {
			return d.Source != leaving && d.Source.Type != "" && !r.gone["download "+d.Source.String()] && c.isOf(d.Paths, d.Source.Type)
		})
		if c.isOf(paths, typ) && !needed {
			if err := r.conversion(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *removal) conversion(ctx context.Context, c conversion) error {
	return r.once(c.Path, func() error {
		err := c.remove(ctx)
		if err == nil {
			r.printOutcome("the conversion", hub.Outcome{Name: c.Name, Size: c.Size})
		}
		return err
	})
}

// source removes what a source resolves to. With wide, a source with no type also matches downloads that have one.
func (r *removal) source(ctx context.Context, written, dir string, wide bool) error {
	source, err := hub.ParseSource(written, dir)
	if err != nil {
		return err
	}
	found := r.hub.Matching(r.downloads, source)
	if len(found) == 0 && wide {
		found = slices.DeleteFunc(slices.Clone(r.downloads), func(d hub.Download) bool { return !d.IsUnder(source) })
	}
	switch {
	case len(found) == 1:
		return r.withPulledNames(ctx, found[0])
	case len(found) > 1:
		var names []string
		for _, d := range found {
			names = append(names, d.Source.String())
		}
		return fmt.Errorf("it could mean any of %s. Name each that is to go", strings.Join(names, ", "))
	}
	path, why := source.Path, "Tacho removes only what it downloaded or converted"
	if snapshot, err := r.hub.Cached(ctx, source); err == nil && source.Repo != "" {
		path, why = snapshot.Source.Path, notRecorded(source.Repo)
	}
	if i := slices.IndexFunc(r.downloads, func(d hub.Download) bool { return slices.Contains(d.Paths, path) }); i >= 0 {
		why = "it was downloaded as " + r.downloads[i].Source.String()
	}
	if i := slices.IndexFunc(r.conversions, func(c conversion) bool { return resolved(c.Path) == resolved(path) }); i >= 0 {
		why = "it may be the only copy. To remove it, name the conversion: " + r.conversions[i].Name
	}
	if path != "" {
		if err := r.conversionsOf(ctx, []string{path}, source.Type, hub.Source{}); err != nil {
			return err
		}
	}
	switch _, err := os.Lstat(path); {
	case err == nil && r.acted:
		r.printf("kept %s: %s", path, why)
	case err == nil:
		return fmt.Errorf("kept %s: %s", path, why)
	case !r.acted:
		return errors.New("nothing of that name is on this machine. See: tacho list")
	}
	return nil
}
