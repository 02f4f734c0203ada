//go:build !linux

package native

// events reports nothing here, so any change of ctime counts as a write.
type events struct{}

func newEvents() *events                   { return nil }
func (*events) add(string) int             { return 0 }
func (*events) written(int) bool           { return false }
func (*events) awaitTouch(_, seen int) int { return seen }
func (*events) close()                     {}
