package prefix

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// maxQueued bounds the bytes that wait to be written. A single snapshot may exceed it.
const maxQueued = 512 << 20

// disk is the index of a model's files, and the goroutine that writes them.
type disk struct {
	folder
	truncatable
	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	// snapshots includes those that wait to be written, which still have their state.
	snapshots []*Snapshot
	tasks     []func(context.Context) error
	queued    int64
}

func openDisk(f folder, c truncatable) *disk {
	d := &disk{folder: f, truncatable: c, snapshots: f.scan(), stopped: make(chan struct{})}
	d.changed, d.tasks = sync.NewCond(&d.mu), append(d.tasks, f.cleanUp)
	ctx, stop := context.WithCancel(context.Background())
	d.stop = stop
	go d.work(ctx)
	return d
}

// work runs the tasks in order. Once ctx has ended they fail quickly, and release what they hold.
func (d *disk) work(ctx context.Context) {
	defer close(d.stopped)
	for failing := false; ; {
		d.await(ctx, func() bool { return len(d.tasks) > 0 })
		d.mu.Lock()
		if len(d.tasks) == 0 {
			d.mu.Unlock()
			return
		}
		task := d.tasks[0]
		d.mu.Unlock()
		err := task(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			hclog.Default().Warn("the prompt cache cannot write to disk", "error", err)
		}
		failing = err != nil
		d.dropMissing()
		d.update(func() { d.tasks = slices.Delete(d.tasks, 0, 1) })
	}
}

func (d *disk) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.changed.Broadcast()
}

// await reports whether the condition came true before ctx ended.
func (d *disk) await(ctx context.Context, condition func() bool) bool {
	defer context.AfterFunc(ctx, func() { d.update(func() {}) })()
	d.mu.Lock()
	defer d.mu.Unlock()
	for !condition() && ctx.Err() == nil {
		d.changed.Wait()
	}
	return ctx.Err() == nil
}

// dropMissing drops the snapshots whose files are gone, whoever removed them.
func (d *disk) dropMissing() {
	present := map[string]bool{}
	for _, file := range d.list() {
		present[file.Name()] = true
	}
	d.update(func() {
		d.snapshots = slices.DeleteFunc(d.snapshots, func(s *Snapshot) bool { return s.state == nil && !present[s.file] })
	})
}

// lacks reports whether the disk is missing at least that many of p's tokens. If not, it marks the snapshot that has
// them as used.
func (d *disk) lacks(p Prefix, tokens int, used time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.snapshots {
		if !s.superseded && (len(p.Tokens)-d.usable(s.Prefix, p) < tokens || s.IsLaterTurnOf(p)) {
			d.markUsed(s, used)
			return false
		}
	}
	return true
}

// markUsed records a use, in the index and in the file's time. The caller must hold the lock.
func (d *disk) markUsed(s *Snapshot, used time.Time) {
	if used.After(s.used) {
		s.used, d.tasks = used, append(d.tasks, func(context.Context) error { d.touch(s.file, used); return nil })
		d.changed.Broadcast()
	}
}

func (d *disk) accepts(bytes, queueRoom int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return bytes < d.budget && (d.queued == 0 || d.queued+bytes <= queueRoom)
}

// add queues a snapshot, which can be found from now on.
func (d *disk) add(p Prefix, c footprint, state *State) {
	header := encodeHeader(p, c.bytes)
	s := &Snapshot{Prefix: p, footprint: c, state: state.hold(), file: d.name(header)}
	d.update(func() {
		var superseded []string
		for _, old := range d.snapshots {
			if d.supersedes(p, old.Prefix) {
				old.superseded, superseded = true, append(superseded, old.file)
			}
		}
		d.snapshots, d.queued = append(d.snapshots, s), d.queued+c.bytes
		d.tasks = append(d.tasks, func(ctx context.Context) error {
			defer state.Release()
			defer d.update(func() { s.state, d.queued = nil, d.queued-c.bytes })
			return d.write(ctx, header, state.Bytes, c.used, superseded)
		})
	})
}

func (d *disk) read(ctx context.Context, s *Snapshot) (state *State, err error) {
	d.update(func() {
		if s.state != nil {
			state = s.state.hold()
		}
	})
	if state != nil {
		return state, nil
	}
	if state, err = NewState(s.bytes); err != nil {
		return nil, err
	}
	if err := readState(ctx, d.path(s.file), encodeHeader(s.Prefix, s.bytes), state.Bytes); err != nil {
		state.Release()
		return nil, err
	}
	return state, nil
}

func (d *disk) drop(s *Snapshot, cause error) {
	d.update(func() {
		d.snapshots = slices.DeleteFunc(d.snapshots, func(other *Snapshot) bool { return other == s })
		d.tasks = append(d.tasks, func(context.Context) error { d.discard(s.file, cause); return nil })
	})
}

func (d *disk) drain(ctx context.Context) bool {
	return d.await(ctx, func() bool { return len(d.tasks) == 0 })
}
