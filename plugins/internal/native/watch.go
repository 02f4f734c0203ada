package native

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/sdk"
)

// idleCheck is how often a watch checks by itself, so that an idle model is replaced before its next request.
const idleCheck = time.Second

// Watch detects writes to files that are mapped into memory, where a write changes the weights under the model.
// It holds the files open, so renaming or deleting them does not matter.
type Watch struct {
	lost func(error)

	mu     sync.Mutex
	files  []watched
	events *events
	timer  *time.Timer
	err    error
}

type watched struct {
	*os.File
	stat
	// id is the file's watch descriptor in events. touches is its count of attribute and name changes when stat was
	// taken.
	id, touches int
}

// NewWatch must be called before the files are mapped. It calls lost once, at the first write that it finds.
func NewWatch(paths []string, lost func(error)) (*Watch, error) {
	w := &Watch{lost: lost, events: newEvents()}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			w.Close()
			return nil, err
		}
		f := watched{File: file, id: w.events.add(path)}
		f.stat, err = f.current()
		if w.files = append(w.files, f); err != nil {
			w.Close()
			return nil, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(idleCheck, func() { _ = w.Check() })
	return w, nil
}

// Check fails, from then on, once a file has been written. The kernel updates a file's times before it changes its
// bytes, so whatever was computed before a Check that passes came from the original bytes. It takes two system calls
// for each file.
func (w *Watch) Check() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil || w.files == nil {
		return w.err
	}
	for i := range w.files {
		if f := &w.files[i]; !f.intact(w.events) {
			w.err = sdk.Errorf(sdk.Unavailable, "%s was overwritten while its model was loaded", filepath.Base(f.Name()))
			w.lost(w.err)
			return w.err
		}
	}
	w.timer.Reset(idleCheck)
	return nil
}

func (f *watched) current() (stat, error) {
	var s unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &s)
	return statOf(&s), os.NewSyscallError("fstat", err)
}

func (f *watched) intact(e *events) bool {
	now, err := f.current()
	if err != nil || now.size != f.size || now.mtime != f.mtime {
		return false
	}
	// A writer can set mtime back, but not ctime. That also moves with a chmod, a link or a rename, so it is
	// harmless if the kernel has reported one of those, and no write.
	if now.ctime != f.ctime {
		touches := e.awaitTouch(f.id, f.touches)
		if touches == f.touches {
			return false
		}
		f.stat, f.touches = now, touches
	}
	return !e.written(f.id)
}

// Close ends the watch.
func (w *Watch) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.files {
		_ = f.Close()
	}
	w.files = nil
	w.events.close()
}
