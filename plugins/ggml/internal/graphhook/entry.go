package graphhook

// A step enters Go hundreds of times from each thread. purego's callbacks would reflect and allocate at each, so the
// assembly calls these with the C arguments in memory, a word each.
var (
	claimGo = func(args *struct {
		node *tensor
		_    uintptr
		hook *Hook
	}) {
		claim(args.node, args.hook)
	}
	computeGo = func(args *struct {
		node            *tensor
		thread, threads uintptr
		hook            *Hook
	}) {
		compute(args.node, int32(args.thread), int32(args.threads), args.hook)
	}
)

// Linters do not read assembly.
var _, _ = claimGo, computeGo
