package ollama

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// delta is what a line adds to the reply.
type delta struct {
	text, thinking string
	calls          []toolCall
	tokens         []infer.Token
}

type encoder struct {
	chat, wantsLogprobs bool
	// model is as the client spelled it, which Ollama gives back.
	model string
	meta  *wire.Meta
	now   func() time.Time
	// calls counts the tool calls that have been written.
	calls int
}

func (e *encoder) line(a delta) line {
	l := line{Model: cmp.Or(e.model, e.meta.Model), CreatedAt: e.now().UTC()}
	if e.chat {
		l.Message = &message{"assistant", a.text, a.thinking, a.calls}
	} else {
		l.Response, l.Thinking = &a.text, a.thinking
	}
	if e.wantsLogprobs {
		l.Logprobs = logprobs(a.tokens)
	}
	return l
}

func logprobs(tokens []infer.Token) (entries []logprob) {
	for _, t := range wire.Logprobs(tokens) {
		entry := logprob{Token: t.Token, Logprob: t.Logprob.Logprob, Bytes: t.Bytes}
		for _, other := range t.Top {
			entry.Top = append(entry.Top, logprob{Token: other.Token, Logprob: other.Logprob, Bytes: other.Bytes})
		}
		entries = append(entries, entry)
	}
	return entries
}

// wholeCalls returns the calls among some blocks. It leaves out a call that was cut short, whose arguments are no JSON object.
func (e *encoder) wholeCalls(blocks ...infer.Block) (calls []toolCall) {
	for _, b := range blocks {
		if b.Kind == infer.CallBlock && !b.Broken() {
			calls = append(calls, toolCall{b.CallID, function{e.calls, b.Name, json.RawMessage(b.Text)}})
			e.calls++
		}
	}
	return calls
}

func (e *encoder) last(a delta, reply *infer.Reply) line {
	l, c := e.line(a), reply.Choices[0]
	l.Done, l.DoneReason, l.Context = true, "stop", reply.Context
	if c.Finish.Reason == sdk.FinishLength || slices.ContainsFunc(c.Blocks, infer.Block.Broken) {
		l.DoneReason = "length"
	}
	l.OllamaCounts, l.Measurements = new(reply.Figures.Ollama(reply.Duration)), wire.NewMeasurements(reply.Figures)
	return l
}

func (e *encoder) Whole(reply *infer.Reply) any {
	c := reply.Choices[0]
	return e.last(delta{c.Join(infer.TextBlock), c.Join(infer.ReasoningBlock), e.wholeCalls(c.Blocks...), c.Tokens()}, reply)
}

// lines returns what an event adds to a stream.
func (e *encoder) lines(event infer.Event) (lines []line) {
	text, ok := event.(infer.Text)
	if !ok {
		return nil
	}
	if text.Previous != nil {
		lines = e.callLines(*text.Previous)
	}
	a := delta{tokens: text.Tokens}
	switch text.Kind {
	case infer.CallBlock:
		return lines
	case infer.ReasoningBlock:
		a.thinking = text.Text
	case infer.TextBlock:
		a.text = text.Text
	}
	if l := e.line(a); text.Text != "" || len(l.Logprobs) > 0 {
		lines = append(lines, l)
	}
	return lines
}

// callLines returns the line for a block that has ended, if it is a call. Ollama's clients take a call only whole.
func (e *encoder) callLines(b infer.Block) []line {
	if b.Kind != infer.CallBlock {
		return nil
	}
	return []line{e.line(delta{calls: e.wholeCalls(b), tokens: b.Tokens})}
}

func (e *encoder) lastLines(reply *infer.Reply) []line {
	blocks := reply.Choices[0].Blocks
	return append(e.callLines(blocks[len(blocks)-1]), e.last(delta{}, reply))
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) { send(s, e.lines(event)) }
func (e *encoder) End(s *wire.Stream, reply *infer.Reply)  { send(s, e.lastLines(reply)) }

// Idle sends a line that adds nothing, as the format has no comments.
func (e *encoder) Idle(s *wire.Stream) { s.Line(e.line(delta{})) }

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	_, body := Error(f)
	s.Line(body)
}

func send(s *wire.Stream, lines []line) {
	for _, l := range lines {
		s.Line(l)
	}
}
