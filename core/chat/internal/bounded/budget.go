package bounded

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"

	"github.com/ardanlabs/jinja"
)

const (
	baseSteps       = 200_000
	stepsPerMessage = 100
	// stepsPerString pays for walking the tools' schemas and the calls' arguments.
	stepsPerString = 10
	// Some templates look back over the whole chat at each message, so a chat of up to this
	// many messages also gets a step for each pair.
	maxPairedMessages = 3000

	baseBytes = 4 << 20
	// bytesPerInput leaves room for escaping, and for text that passes through nested macros.
	bytesPerInput = 8

	// maxFrames allows one or two hundred nested macro calls.
	maxFrames = 2000
	// maxRange is the limit of Jinja2's sandbox.
	maxRange = 100_000
	// maxTime stops a template whose steps are few but slow.
	maxTime = 30 * time.Second
	// valueBytes is about the memory that one item of a list takes.
	valueBytes = 32
)

var (
	errSteps = errors.New("the chat template takes too much work for this conversation")
	errDepth = errors.New("the chat template recurses too deeply")
	errSize  = errors.New("the chat template produces too much text")
)

// budget is what one rendering may still spend.
type budget struct {
	steps             int
	printed, maxBytes int
	start             time.Time
}

func newBudget(input InputSize) *budget {
	paired := min(input.Messages, maxPairedMessages)
	return &budget{
		steps:    baseSteps + stepsPerMessage*input.Messages + stepsPerString*input.Strings + paired*paired,
		maxBytes: baseBytes + bytesPerInput*input.Bytes,
		start:    time.Now(),
	}
}

// bind adds the functions that [instrument] calls, and a bounded range.
func (b *budget) bind(vars map[string]jinja.Value) {
	for name, fn := range map[string]func([]jinja.Value) (jinja.Value, error){
		"__step":  func([]jinja.Value) (jinja.Value, error) { return jinja.None(), b.step() },
		"__enter": func([]jinja.Value) (jinja.Value, error) { return jinja.None(), b.enter() },
		"__keep":  func(args []jinja.Value) (jinja.Value, error) { return args[0], b.keep(args[0]) },
		"__print": func(args []jinja.Value) (jinja.Value, error) { return args[0], b.print(sizeOf(args[0])) },
		"__text": func(args []jinja.Value) (jinja.Value, error) {
			return jinja.NewString(""), b.print(int(args[0].AsInt()))
		},
		"__guard": func(args []jinja.Value) (jinja.Value, error) { return b.guard(args[0].AsCallable()), nil },
		"range":   boundedRange,
	} {
		vars[name] = jinja.NewCallable(name, func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
			return fn(args)
		})
	}
}

func (b *budget) step() error {
	b.steps--
	if b.steps < 0 || time.Since(b.start) > maxTime {
		return errSteps
	}
	return nil
}

// enter charges a step that may recurse. It measures the depth of the Go stack, whose overflow cannot be recovered
// from. No counter is kept, so nothing has to run when the call returns.
func (b *budget) enter() error {
	var pc [1]uintptr
	if runtime.Callers(maxFrames, pc[:]) > 0 {
		return errDepth
	}
	return b.step()
}

// keep checks the size of a value that is assigned to a variable, since a loop could double it on each pass.
func (b *budget) keep(v jinja.Value) error {
	if sizeOf(v) > b.maxBytes {
		return errSize
	}
	return nil
}

func (b *budget) print(bytes int) error {
	b.printed += bytes
	if b.printed > b.maxBytes {
		return errSize
	}
	return nil
}

// guard wraps a macro, so that each call is charged and its arguments are checked.
func (b *budget) guard(macro *jinja.Callable) jinja.Value {
	return jinja.NewCallable(macro.Name, func(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
		err := b.enter()
		for _, arg := range args {
			err = cmp.Or(err, b.keep(arg))
		}
		for _, arg := range kwargs {
			err = cmp.Or(err, b.keep(arg))
		}
		if err != nil {
			return jinja.Value{}, err
		}
		return macro.Fn(args, kwargs)
	})
}

func sizeOf(v jinja.Value) int {
	switch {
	case v.IsString():
		return len(v.AsString())
	case v.IsList():
		return v.AsList().Len() * valueBytes
	}
	return 0
}

func boundedRange(args []jinja.Value) (jinja.Value, error) {
	if len(args) == 0 || len(args) > 3 {
		return jinja.Value{}, errors.New("range takes 1 to 3 arguments")
	}
	bounds := [3]int64{0, 0, 1}
	for i, arg := range args {
		if !arg.IsInt() {
			return jinja.Value{}, errors.New("range takes integers")
		}
		bounds[i] = arg.AsInt()
	}
	start, stop, step := bounds[0], bounds[1], bounds[2]
	if len(args) == 1 {
		start, stop = 0, start
	}
	if step == 0 {
		return jinja.Value{}, errors.New("range takes no step of 0")
	}
	count := math.Ceil((float64(stop) - float64(start)) / float64(step))
	if count > maxRange {
		return jinja.Value{}, fmt.Errorf("range is longer than %d", maxRange)
	}
	items := make([]jinja.Value, int(max(count, 0)))
	for i := range items {
		items[i] = jinja.NewInt(start + int64(i)*step)
	}
	return jinja.NewList(items), nil
}
