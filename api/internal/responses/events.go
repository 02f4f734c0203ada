package responses

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

var _ wire.EarlyFailer = (*encoder)(nil)

func (e *encoder) send(s *wire.Stream, name string, data gin.H) {
	data["sequence_number"] = e.sequence
	e.sequence++
	s.Event("response."+name, data)
}

// sendText sends an event about the message's text.
func (e *encoder) sendText(s *wire.Stream, name string, data gin.H) {
	data["item_id"], data["output_index"], data["content_index"] = e.messageID(), 0, 0
	e.send(s, name, data)
}

func (e *encoder) create(s *wire.Stream) {
	if !e.created {
		e.Idle(s)
	}
}

// Idle sends an event, because Codex's idle timer ignores comments.
func (e *encoder) Idle(s *wire.Stream) {
	if !e.created {
		e.created = true
		e.send(s, "created", gin.H{"response": e.response("in_progress")})
	}
	e.send(s, "in_progress", gin.H{"response": e.response("in_progress")})
}

func (e *encoder) openMessage(s *wire.Stream) {
	if !e.writing {
		e.writing = true
		e.send(s, "output_item.added", gin.H{"output_index": 0, "item": e.message("in_progress")})
		e.sendText(s, "content_part.added", gin.H{"part": e.part("", nil)})
	}
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) {
	e.create(s)
	if text, ok := event.(infer.Text); ok && (text.Text != "" || e.request.Logprobs.IsSet()) {
		e.openMessage(s)
		e.sendText(s, "output_text.delta", gin.H{"delta": text.Text, "logprobs": e.logprobs(text.Tokens)})
	}
}

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	choice := reply.Choices[0]
	part := e.part(choice.Text, choice.Tokens)
	e.openMessage(s)
	e.sendText(s, "output_text.done", gin.H{"text": choice.Text, "logprobs": part["logprobs"]})
	e.sendText(s, "content_part.done", gin.H{"part": part})
	e.send(s, "output_item.done", gin.H{"output_index": 0, "item": e.message(status(choice), part)})
	// Proxies read timings only at the top level.
	e.send(s, status(choice), gin.H{"response": e.finished(reply), "timings": reply.Figures.Report()})
}

// FailsInStream holds for an overflow, which Codex looks for in response.failed and nowhere else.
func (e *encoder) FailsInStream(f *wire.Failure) bool { return f.Cause.Kind == sdk.ContextLength }

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	e.create(s)
	code := cmp.Or(f.Code, "server_error")
	if f.Cause.Kind == sdk.Invalid || f.Cause.Kind == sdk.Unsupported {
		code = "invalid_prompt"
	}
	response := e.response("failed")
	response["error"] = gin.H{"code": code, "message": f.Cause.Message}
	e.send(s, "failed", gin.H{"response": response})
}
