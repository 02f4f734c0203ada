package llamacpp

import (
	"strings"

	"github.com/gin-gonic/gin"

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

// newEncoder reads the rest of a request.
func newEncoder(body wire.Object, r *infer.Request, meta *wire.Meta) *encoder {
	wire.ReadChoices(body.Get("n_cmpl", "n"), r)
	if n := body.Get("n_probs").Int(0, wire.MaxTopLogprobs).Or(0); n > 0 {
		r.Logprobs = sdk.Some(n)
	}
	e := &encoder{
		meta: meta, logprobs: r.Logprobs.IsSet(), returnTokens: body.Get("return_tokens").Bool(),
		timingsPerToken: body.Get("timings_per_token").Bool(), progress: body.Get("return_progress").Bool(),
		hasNewLine: map[int]bool{}, fields: readFields(body.Get("response_fields")),
		settings: gin.H{"n_predict": r.MaxTokens.Or(-1), "stop": append([]string{}, r.Stop...)},
	}
	r.Unknown = body.Unread()
	return e
}

// encoder gives each choice a body of its own, with its own figures.
type encoder struct {
	meta                                              *wire.Meta
	logprobs, returnTokens, timingsPerToken, progress bool
	hasNewLine                                        map[int]bool
	// fields, unless it is empty, is all that a choice's last body has.
	fields []string
	// settings is there because llama.vscode fails without it.
	settings gin.H
}

var stopTypes = map[sdk.FinishReason]string{sdk.FinishEOS: "eos", sdk.FinishStop: "word", sdk.FinishLength: "limit"}

func (e *encoder) body(index int, text string, tokens []infer.Token, f report.Figures) gin.H {
	ids := []int32{}
	for _, t := range tokens {
		if t.ID >= 0 {
			ids = append(ids, t.ID)
		}
	}
	b := gin.H{"index": index, "content": text, "tokens": ids, "stop": false}
	if f.Known() {
		b["tokens_predicted"], b["tokens_evaluated"] = f.Completion, f.Prompt
	}
	if e.logprobs && len(tokens) > 0 {
		b["completion_probabilities"] = wire.Logprobs(tokens)
	}
	e.hasNewLine[index] = e.hasNewLine[index] || strings.Contains(text, "\n")
	return b
}

func (e *encoder) final(index int, c infer.Choice) gin.H {
	b := e.body(index, c.Join(infer.Said), c.Tokens(), c.Figures)
	if !e.returnTokens {
		b["tokens"] = []int32{}
	}
	b["stop"], b["stop_type"], b["stopping_word"] = true, stopTypes[c.Finish.Reason], c.Finish.Stop
	b["model"], b["truncated"], b["has_new_line"], b["generation_settings"] = e.meta.Model, c.Finish.Truncated, e.hasNewLine[index], e.settings
	if c.Figures.Known() {
		// This is what the sequence holds afterwards, not the cache hit. The last token is never computed.
		b["tokens_cached"] = c.Figures.Prompt + max(c.Figures.Completion-1, 0)
	}
	return pick(wire.WithTimings(b, c.Figures), e.fields)
}

func (e *encoder) Whole(reply *infer.Reply) any {
	var bodies []gin.H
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
			b := e.body(event.Choice, "", nil, report.Figures{Usage: sdk.Usage{Prompt: event.Progress.Total}})
			b["prompt_progress"] = event.Progress
			s.Data(b)
		}
	case infer.Text:
		if event.Text == "" && len(event.Tokens) == 0 {
			return
		}
		figures := event.Figures()
		b := e.body(event.Choice, event.Text, event.Tokens, figures)
		if e.timingsPerToken {
			b = wire.WithTimings(b, figures)
		}
		s.Data(b)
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
