package chat

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"

	"github.com/ardanlabs/jinja"
)

// These limits stop a template that runs away, by a fault of its own or on an input it did not expect.
// They are no sandbox: the interpreter cannot be interrupted inside one expression.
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

	// maxFrames is a hundred or two nested macro calls.
	maxFrames = 2000
	// maxRange is the limit of Jinja2's sandbox.
	maxRange = 100_000
	// maxTime catches steps that are few but each costly.
	maxTime = 30 * time.Second
	// valueBytes is about what a list spends on an item.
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

func newBudget(messages, inputStrings, inputBytes int) *budget {
	paired := min(messages, maxPairedMessages)
	return &budget{
		steps:    baseSteps + stepsPerMessage*messages + stepsPerString*inputStrings + paired*paired,
		maxBytes: baseBytes + bytesPerInput*inputBytes,
		start:    time.Now(),
	}
}

// bind adds the functions that [instrument] calls, and a bounded range.
func (b *budget) bind(vars map[string]jinja.Value) {
	for name, fn := range map[string]func([]jinja.Value) (jinja.Value, error){
		"__step":  func([]jinja.Value) (jinja.Value, error) { return jinja.None(), b.step() },
		"__enter": func([]jinja.Value) (jinja.Value, error) { return jinja.None(), b.enter() },
		"__keep":  func(args []jinja.Value) (jinja.Value, error) { return args[0], b.keep(args[0]) },
		"__print": func(args []jinja.Value) (jinja.Value, error) { return args[0], b.print(args[0]) },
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

// enter is a step that may be recursive. It measures the Go stack itself, whose overflow
// no recover would catch, so there is nothing to undo on the way out.
func (b *budget) enter() error {
	var pc [1]uintptr
	if runtime.Callers(maxFrames, pc[:]) > 0 {
		return errDepth
	}
	return b.step()
}

// keep checks a value that is given a name, from where it could be doubled again.
func (b *budget) keep(v jinja.Value) error {
	if sizeOf(v) > b.maxBytes {
		return errSize
	}
	return nil
}

func (b *budget) print(v jinja.Value) error {
	b.printed += sizeOf(v)
	if b.printed > b.maxBytes {
		return errSize
	}
	return nil
}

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
