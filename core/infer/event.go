package infer

import (
	"time"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Event is an [Admitted], a [Progress], an [Echoed], a [Text] or a [Finished]. Choices count from 0, prompt by prompt.
type Event interface{ event() }

// Admitted is the first event, and comes once: the engine has accepted the request. Figures has the prompt's counts.
type Admitted struct{ Figures report.Figures }

// Progress reports on the prefill of a choice's prompt.
type Progress struct {
	Choice   int
	Progress *report.Progress
}

// Echoed comes before a choice's text, if the request asked for it.
type Echoed struct {
	Choice int
	Prompt *Prompt
}

// Text is more of a choice: an addition to its latest block, or the start of another.
type Text struct {
	Choice int
	Block
	Begins bool
	// Previous is the whole of the block that a new one follows, or nil.
	Previous *Block

	reporter *report.Reporter
	soFar    report.Sequence
}

// Figures returns the choice's figures as of this event. They are computed on demand, since few clients ask for them.
func (t Text) Figures() report.Figures { return figuresOf(t.soFar, t.reporter) }

// Finished ends a choice.
type Finished struct {
	Choice int
	Finish Finish
	// Figures are that choice's own.
	Figures report.Figures
}

// Finish is how a choice ended.
type Finish struct {
	sdk.Finish
	// Calls says that the reply ended with complete tool calls, and waits for their results.
	Calls bool
	// Truncated says that an infill's text was cut to fit the context.
	Truncated bool
}

func (Admitted) event() {}
func (Progress) event() {}
func (Echoed) event()   {}
func (Text) event()     {}
func (Finished) event() {}

// Token is a sampled token with its bytes.
type Token struct {
	sdk.Token
	Bytes []byte
}

// Reply is a whole answer: the sum of its events, and what it cost.
type Reply struct {
	Choices []Choice
	Figures report.Figures
	// Duration runs from the request's arrival.
	Duration time.Duration
	// Context is the tokens of the first prompt and its reply, if the request wants them and the engine can tell.
	Context []int32
}

// Choice is one generated text.
type Choice struct {
	// Prompt is nil unless the request asked for its echo.
	Prompt *Prompt
	// Blocks has at least one.
	Blocks []Block
	Finish Finish
	// Figures are this choice's own.
	Figures report.Figures
}
