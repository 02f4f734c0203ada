package llamacpp

import (
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

func readCompletion(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	r := wire.ReadCommon(body)
	r.Prompts = wire.ReadPrompts(body.Get("prompt"))
	return r, newEncoder(body, r, meta)
}

// newEncoder reads the keys that /completion and /infill share.
func newEncoder(body wire.Object, r *infer.Request, meta *wire.Meta) *encoder {
	wire.ReadChoices(body.Get("n_cmpl", "n"), r)
	if n := body.Get("n_probs").Int(0, wire.MaxTopLogprobs).Or(0); n > 0 {
		r.Logprobs = sdk.Some(n)
	}
	e := &encoder{
		meta: meta, logprobs: r.Logprobs.IsSet(), returnTokens: body.Get("return_tokens").Bool(),
		timingsPerToken: body.Get("timings_per_token").Bool(), progress: body.Get("return_progress").Bool(),
		hasNewLine: map[int]bool{}, fields: readFields(body.Get("response_fields")),
		settings: generationSettings{NPredict: r.MaxTokens.Or(-1), Stop: append([]string{}, r.Stop...)},
	}
	r.Unknown = body.Unread()
	return e
}

// encoder gives each choice a body of its own, with its own figures.
type encoder struct {
	meta                                              *wire.Meta
	logprobs, returnTokens, timingsPerToken, progress bool
	hasNewLine                                        map[int]bool
	// fields is the request's response_fields. Unless it is empty, a choice's last body has only those.
	fields   []string
	settings generationSettings
}

var stopTypes = map[sdk.FinishReason]string{sdk.FinishEOS: "eos", sdk.FinishStop: "word", sdk.FinishLength: "limit"}

func (e *encoder) chunk(index int, text string, tokens []infer.Token, f report.Figures) chunk {
	c := chunk{Index: index, Content: text, Tokens: []int32{}}
	for _, t := range tokens {
		if t.ID >= 0 {
			c.Tokens = append(c.Tokens, t.ID)
		}
	}
	if f.Known() {
		c.TokensPredicted, c.TokensEvaluated = new(f.Completion), new(f.Prompt)
	}
	if e.logprobs && len(tokens) > 0 {
		c.Probabilities = wire.Logprobs(tokens)
	}
	e.hasNewLine[index] = e.hasNewLine[index] || strings.Contains(text, "\n")
	return c
}

// final returns a choice's [completion], or the fields of it that the request asked for.
func (e *encoder) final(index int, choice infer.Choice) any {
	f, finish := choice.Figures, choice.Finish
	c := completion{
		chunk: e.chunk(index, choice.Join(infer.TextBlock), choice.Tokens(), f),
		Model: e.meta.Model, StopType: stopTypes[finish.Reason], StoppingWord: finish.Stop, Truncated: finish.Truncated, Settings: e.settings,
	}
	c.Stop, c.HasNewLine, c.Measurements = true, e.hasNewLine[index], wire.NewMeasurements(f)
	if !e.returnTokens {
		c.Tokens = []int32{}
	}
	if f.Known() {
		c.TokensCached = new(f.Prompt + max(f.Completion-1, 0)) // The last token never enters the KV cache.
	}
	if len(e.fields) > 0 {
		return pick(c, e.fields)
	}
	return c
}

func (e *encoder) Whole(reply *infer.Reply) any {
	var bodies []any
	for i, c := range reply.Choices {
		bodies = append(bodies, e.final(i, c))
	}
	if len(bodies) == 1 {
		return bodies[0]
	}
	return bodies
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) {
	switch event := event.(type) {
	case infer.Admitted:
		s.Begin()
	case infer.Progress:
		if e.progress {
			c := e.chunk(event.Choice, "", nil, report.Figures{Usage: sdk.Usage{Prompt: event.Progress.Total}})
			c.Progress = event.Progress
			s.Data(c)
		}
	case infer.Text:
		if event.Text == "" && len(event.Tokens) == 0 {
			return
		}
		figures := event.Figures()
		c := e.chunk(event.Choice, event.Text, event.Tokens, figures)
		if e.timingsPerToken {
			c.Measurements = wire.NewMeasurements(figures)
		}
		s.Data(c)
	case infer.Finished:
		s.Data(e.final(event.Choice, infer.Choice{Finish: event.Finish, Figures: event.Figures}))
	}
}

func (e *encoder) Idle(s *wire.Stream) { s.Comment() }

// End has nothing to add: each choice ended with its own stop event.
func (e *encoder) End(*wire.Stream, *infer.Reply) {}

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	_, body := wire.OpenAIError(f)
	s.Data(body)
}
