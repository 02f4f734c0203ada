package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
)

// Store is the engine's folder, as a place for conversions. Any number of processes may share it.
//
//	models/NAME            a conversion
//	models/.partial/NAME/  its scratch files
//	origins/NAME/          the sources that have led to it
//	locks/NAME             held while it is made
//	locks/NAME.use         shared by the processes that use it
type Store string

func (s Store) model(name string) string   { return filepath.Join(string(s), "models", name) }
func (s Store) scratch(name string) string { return s.model(filepath.Join(".partial", name)) }
func (s Store) origins(name string) string { return filepath.Join(string(s), "origins", name) }

func (s Store) lock(name string) *flock.Flock {
	dir := filepath.Join(string(s), "locks")
	_ = os.MkdirAll(dir, 0o755) // If this fails, so does the lock, which an existing conversion does not need.
	return flock.New(filepath.Join(dir, name))
}

// conversionName captures what the conversions of one model in one type have in common.
var conversionName = regexp.MustCompile(`(?s)^(.*)-[0-9a-f]{12}\.gguf$`)

// inUse keeps the locks of this process's conversions. An engine serves one model, so they end with the process.
var inUse sync.Map

// use records a source as an origin of a conversion, and protects the conversion from sweeps while this process lives.
func (s Store) use(ctx context.Context, name string, from origin) {
	lock := s.lock(name + ".use")
	if _, held := inUse.LoadOrStore(lock.Path(), lock); !held {
		_, _ = lock.TryRLockContext(ctx, 10*time.Millisecond) // Where locks fail, so does a sweep.
	}
	from.save(s.origins(name))
}

// useFile is [Store.use] for a GGUF source that turns out to be a conversion.
func (s Store) useFile(ctx context.Context, path string) {
	path, _ = filepath.EvalSymlinks(path)
	source, _ := os.Stat(path)
	if own, err := os.Stat(s.model(filepath.Base(path))); err == nil && os.SameFile(source, own) {
		s.use(ctx, filepath.Base(path), origin{})
	}
}

// Keep protects a conversion from every sweep. It is for one that a model names as its source, even if that model has
// never been loaded.
func (s Store) Keep(name string) {
	if slices.Contains(s.names(), name) {
		origin{}.save(s.origins(name))
	}
}

// names lists the conversions, whether they are finished or not.
func (s Store) names() (names []string) {
	for _, dir := range []string{s.model(""), s.origins("")} {
		entries, _ := os.ReadDir(dir) // There is no such folder before the first conversion.
		for _, entry := range entries {
			if conversionName.MatchString(entry.Name()) && entry.Type()&fs.ModeSymlink == 0 {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// size returns a conversion's bytes on disk, including its scratch files.
func (s Store) size(name string) (bytes int64) {
	for _, root := range []string{s.model(name), s.scratch(name)} {
		_ = filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				bytes += info.Size()
			}
			return nil
		})
	}
	return bytes
}

// unreachable returns why no source can use a conversion any more, or "" if one may.
func (s Store) unreachable(name string, loading origin) (why string) {
	for _, o := range readOrigins(s.origins(name)) {
		if why = o.staleReason(loading); why == "" {
			break
		}
	}
	return why
}

// sweepTimeout is how long a load waits for a sweep. A sweep looks at other models' disks, and a network disk may hang.
const sweepTimeout = 5 * time.Second

// sweep removes the scratch files of killed conversions, and the conversions that no source can use. If a checkpoint is
// being loaded, current names its conversion.
func (s Store) sweep(current string, loading origin) {
	why := func(name string) string {
		// The first release recorded no origins.
		if stem := conversionName.ReplaceAllString; name != current && stem(name, "$1") == stem(current, "$1") && isGone(s.origins(name)) {
			return "a new conversion replaces it"
		}
		return s.unreachable(name, loading)
	}
	s.removeAbandoned()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, name := range s.names() {
			if why(name) == "" {
				continue
			}
			lock := s.lock(name + ".use")
			if free, _ := lock.TryLock(); free {
				s.removeAndLog(name, why(name)) // Ask again, since another process may have used it meanwhile.
			}
			_ = lock.Close()
		}
	}()
	select {
	case <-done:
	case <-time.After(sweepTimeout):
	}
}

func (s Store) removeAndLog(name, why string) {
	if why == "" {
		return
	}
	size := s.size(name)
	if err := s.Remove(name); err != nil {
		hclog.Default().Warn("a conversion that nothing can reach was not removed", "file", name, "error", err)
	} else if size > 0 {
		hclog.Default().Info("removed a conversion", "file", name, "size", humanize.Bytes(uint64(size)), "cause", why)
	}
}

// removeAbandoned removes the scratch files of conversions whose lock nobody holds.
func (s Store) removeAbandoned() {
	entries, _ := os.ReadDir(s.scratch(""))
	for _, entry := range entries {
		name := entry.Name()
		lock := s.lock(name)
		if free, _ := lock.TryLock(); free && exists(s.scratch(name)) && os.RemoveAll(s.scratch(name)) == nil {
			hclog.Default().Info("removed what a killed conversion left", "file", name)
		}
		_ = lock.Close()
	}
}

// Remove deletes a conversion, unless it is being made. A process that has it loaded goes on with its open file.
func (s Store) Remove(name string) error {
	if !slices.Contains(s.names(), name) {
		return fmt.Errorf("there is no conversion %q", name)
	}
	lock := s.lock(name)
	defer lock.Close()
	if free, err := lock.TryLock(); err != nil {
		return err
	} else if !free {
		return fmt.Errorf("%s is being converted: try again when that has ended", name)
	}
	if err := os.Remove(s.model(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.RemoveAll(s.scratch(name)), os.RemoveAll(s.origins(name)))
}

// Conversion describes a converted file, for "tacho list" and "tacho rm".
type Conversion struct {
	Name, Path, Type string
	Size             int64
	// Sources are the paths of the checkpoints that it was made from.
	Sources []string
	// Unreachable is why the next load will remove it, or "".
	Unreachable string
}

// List describes the conversions. It writes nothing.
func (s Store) List() (list []Conversion) {
	for _, name := range s.names() {
		c := Conversion{Name: name, Path: s.model(name), Size: s.size(name), Unreachable: s.unreachable(name, origin{})}
		for _, o := range readOrigins(s.origins(name)) {
			if o.Path != "" {
				c.Type, c.Sources = o.Type, append(c.Sources, o.Path)
			}
		}
		if exists(c.Path) || exists(s.scratch(name)) {
			list = append(list, c)
		}
	}
	return list
}
