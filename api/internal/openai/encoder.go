package openai

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// endpoint holds what differs between chat and text completions.
type endpoint interface {
	// names returns the prefix of a reply's id, and the object key of a whole reply and of a chunk.
	names() (idPrefix, whole, chunk string)
	// opening returns the first chunk of each choice in a stream, if the endpoint has one.
	opening() (choice, bool)
	// blank returns a chunk's choice with nothing in it.
	blank() choice
	delta(infer.Text) choice
	whole(infer.Choice) choice
	// logprobs describes an echoed prompt, which may be nil, and the tokens after it.
	logprobs(index int, prompt *infer.Prompt, tokens []infer.Token) any
}

// encoder writes both routes, so that usage and timings are placed by one rule.
type encoder struct {
	endpoint
	meta    *wire.Meta
	choices int
	// tier is empty on text completions, which have none.
	tier string

	includeUsage, timingsPerToken, progress, wantsLogprobs bool

	finished int
	// last is the choice that finished last. Its chunk is held back until End, which adds the timings.
	last choice
}

func newEncoder(s endpoint, body wire.Object, r *infer.Request, meta *wire.Meta) *encoder {
	wire.ReadChoices(body.Get("n"), r)
	return &encoder{
		endpoint: s, meta: meta, choices: r.Choices(), wantsLogprobs: r.Logprobs.IsSet(),
		includeUsage:    body.Get("stream_options").Object().Get("include_usage").Bool(),
		timingsPerToken: body.Get("timings_per_token").Bool(),
		progress:        body.Get("return_progress").Bool(),
	}
}

func (e *encoder) chunk(choices ...choice) envelope {
	prefix, _, object := e.names()
	return envelope{
		ID: prefix + e.meta.ID, Object: object, Created: e.meta.Created, Model: e.meta.Model, Tier: e.tier,
		Choices: append([]choice{}, choices...),
	}
}

// blankAt is a streamed choice with no text.
func (e *encoder) blankAt(index int) choice {
	c := e.blank()
	c.Index = index
	return c
}

// fill sets a choice's index and log probabilities. If prompt is not nil, it puts that before the choice's text.
func (e *encoder) fill(c choice, index int, prompt *infer.Prompt, tokens []infer.Token) choice {
	if prompt != nil {
		c.Text = new(prompt.Text + *c.Text)
	}
	if c.Index = index; e.wantsLogprobs {
		c.Logprobs = e.logprobs(index, prompt, tokens)
	}
	return c
}

func (e *encoder) Whole(reply *infer.Reply) any {
	body := e.chunk()
	_, body.Object, _ = e.names()
	for i, generated := range reply.Choices {
		c := e.fill(e.whole(generated), i, generated.Prompt, generated.Tokens())
		c.FinishReason, c.StopReason = finishReason(generated.Finish), generated.Finish.Stop
		body.Choices = append(body.Choices, c)
	}
	body.Usage, body.Measurements = newUsage(reply), wire.NewMeasurements(reply.Figures)
	return body
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) {
	switch event := event.(type) {
	case infer.Admitted:
		opening, ok := e.opening()
		if !ok {
			s.Begin()
			return
		}
		for opening.Index = 0; opening.Index < e.choices; opening.Index++ {
			s.Data(e.chunk(opening))
		}
	case infer.Progress:
		if e.progress {
			chunk := e.chunk(e.blankAt(event.Choice))
			chunk.Progress = event.Progress
			s.Data(chunk)
		}
	case infer.Echoed:
		s.Data(e.chunk(e.fill(e.blank(), event.Choice, event.Prompt, nil)))
	case infer.Text:
		if event.Text != "" || event.Begins && event.Kind == infer.CallBlock || e.wantsLogprobs && len(event.Tokens) > 0 {
			chunk := e.chunk(e.fill(e.delta(event), event.Choice, nil, event.Tokens))
			if e.timingsPerToken {
				chunk.Timings = event.Figures().Report()
			}
			s.Data(chunk)
		}
	case infer.Finished:
		e.last = e.blankAt(event.Choice)
		e.last.FinishReason, e.last.StopReason = finishReason(event.Finish), event.Finish.Stop
		if e.finished++; e.finished < e.choices {
			s.Data(e.chunk(e.last))
		}
	}
}

func (e *encoder) Idle(s *wire.Stream) { s.Comment() }

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	chunk := e.chunk(e.last)
	if e.includeUsage && reply.Figures.Known() {
		s.Data(chunk)
		chunk = e.chunk()
		chunk.Usage = newUsage(reply)
	}
	chunk.Measurements = wire.NewMeasurements(reply.Figures)
	s.Data(chunk)
	s.Done()
}

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	_, body := wire.OpenAIError(f)
	s.Data(body)
}

func finishReason(f infer.Finish) *string {
	switch {
	case f.Reason == sdk.FinishLength:
		return new("length")
	case f.Calls:
		return new("tool_calls")
	}
	return new("stop")
}
