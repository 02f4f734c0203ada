package native

import (
	"encoding/binary"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A write through a memory map shows only when its file is closed.
	writeEvents = unix.IN_MODIFY | unix.IN_CLOSE_WRITE
	touchEvents = unix.IN_ATTRIB | unix.IN_MOVE_SELF
	// eventDelay bounds the wait for an event, which is queued a little after ctime has moved.
	eventDelay = time.Second
)

// events holds what inotify has reported. It is read synchronously during a check, which a library's channel would not
// allow. It reports nothing if there is no inotify instance, or for changes that another machine makes.
type events struct {
	fd      int
	writes  map[int]bool
	touches map[int]int
}

func newEvents() *events {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	return &events{fd, map[int]bool{}, map[int]int{}}
}

func (e *events) add(path string) (id int) {
	id, _ = unix.InotifyAddWatch(e.fd, path, writeEvents|touchEvents)
	return id
}

func (e *events) read() {
	// Events of a file itself carry no name, so all have one size.
	var buffer [16 * unix.SizeofInotifyEvent]byte
	for {
		n, _ := unix.Read(e.fd, buffer[:])
		if n <= 0 {
			return
		}
		for event := range slices.Chunk(buffer[:n], unix.SizeofInotifyEvent) {
			id, mask := int(binary.NativeEndian.Uint32(event)), binary.NativeEndian.Uint32(event[4:])
			if mask&writeEvents != 0 {
				e.writes[id] = true
			} else if mask&touchEvents != 0 {
				e.touches[id]++
			}
		}
	}
}

func (e *events) written(id int) bool {
	e.read()
	return e.writes[id]
}

// awaitTouch returns the count of changes to a file's attributes or names. It waits up to eventDelay for that to exceed
// seen.
func (e *events) awaitTouch(id, seen int) int {
	for began := time.Now(); !e.written(id) && e.touches[id] == seen && time.Since(began) < eventDelay; {
		time.Sleep(time.Millisecond)
	}
	return e.touches[id]
}

func (e *events) close() {
	// Closing an inotify instance takes the kernel milliseconds.
	go func(fd int) { _ = unix.Close(fd) }(e.fd)
	e.fd = -1
}
