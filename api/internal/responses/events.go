package responses

import (
	"cmp"
	"net/http"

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

// sendPart sends an event about the content of the latest item, which is made of that block.
func (e *encoder) sendPart(s *wire.Stream, b infer.Block, name string, data gin.H) {
	if data["item_id"], data["output_index"] = e.itemID(e.items-1, b), e.items-1; b.Kind != infer.Called {
		data["content_index"] = 0
	}
	e.send(s, name, data)
}

func (e *encoder) sendSummary(s *wire.Stream, b infer.Block, name string, data gin.H) {
	data["item_id"], data["output_index"], data["summary_index"] = e.itemID(e.items-1, b), e.items-1, 0
	e.send(s, "reasoning_summary_"+name, data)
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
		e.send(s, "created", gin.H{"response": e.response(inProgress)})
	}
	e.send(s, inProgress, gin.H{"response": e.response(inProgress)})
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) {
	e.create(s)
	text, ok := event.(infer.Text)
	if !ok {
		return
	}
	if text.Begins {
		if text.Previous != nil {
			e.closeItem(s, *text.Previous, "completed")
		}
		e.openItem(s, text.Block)
	}
	switch b := text.Block; {
	case b.Kind == infer.Said && (b.Text != "" || e.request.Logprobs.IsSet()):
		e.sendPart(s, b, "output_text.delta", gin.H{"delta": b.Text, "logprobs": e.logprobs(b.Tokens)})
	case b.Text == "" || e.isCustom(b) || e.isBuiltin(b):
	case b.Kind == infer.Thought:
		e.sendPart(s, b, "reasoning_text.delta", gin.H{"delta": b.Text})
		e.sendSummary(s, b, "text.delta", gin.H{"delta": b.Text})
	default:
		e.sendPart(s, b, "function_call_arguments.delta", gin.H{"delta": b.Text})
	}
}

func (e *encoder) openItem(s *wire.Stream, b infer.Block) {
	if e.items++; !e.isBuiltin(b) {
		e.announce(s, b)
	}
	switch b.Kind {
	case infer.Said:
		e.sendPart(s, b, "content_part.added", gin.H{"part": e.part(infer.Block{})})
	case infer.Thought:
		e.sendSummary(s, b, "part.added", gin.H{"part": summary("")})
	}
}

func (e *encoder) announce(s *wire.Stream, b infer.Block) {
	e.send(s, "output_item.added", gin.H{"output_index": e.items - 1, "item": e.item(e.items-1, b, inProgress)})
}

func (e *encoder) closeItem(s *wire.Stream, b infer.Block, status string) {
	switch {
	case b.Kind == infer.Said:
		part := e.part(b)
		e.sendPart(s, b, "output_text.done", gin.H{"text": b.Text, "logprobs": part["logprobs"]})
		e.sendPart(s, b, "content_part.done", gin.H{"part": part})
	case b.Kind == infer.Thought:
		e.sendPart(s, b, "reasoning_text.done", gin.H{"text": b.Text})
		e.sendSummary(s, b, "text.done", gin.H{"text": b.Text})
		e.sendSummary(s, b, "part.done", gin.H{"part": summary(b.Text)})
	case e.isBuiltin(b):
		// Clients read its arguments from the first event already.
		e.announce(s, b)
	case e.isCustom(b):
		// Only the whole arguments tell which part of them is the input.
		input := customInput(b.Text)
		e.sendPart(s, b, "custom_tool_call_input.delta", gin.H{"delta": input})
		e.sendPart(s, b, "custom_tool_call_input.done", gin.H{"input": input})
	default:
		e.sendPart(s, b, "function_call_arguments.done", gin.H{"name": e.tools.find(b.Name).name, "arguments": b.Text})
	}
	e.send(s, "output_item.done", gin.H{"output_index": e.items - 1, "item": e.item(e.items-1, b, status)})
}

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	choice := reply.Choices[0]
	e.closeItem(s, choice.Blocks[len(choice.Blocks)-1], status(choice))
	// Proxies read timings only at the top level.
	e.send(s, status(choice), wire.WithTimings(gin.H{"response": e.finished(reply)}, reply.Figures))
}

// FailsInStream holds for an overflow, which Codex looks for in response.failed and nowhere else.
func (e *encoder) FailsInStream(f *wire.Failure) bool { return f.Cause.Kind == sdk.ContextLength }

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	e.create(s)
	code := cmp.Or(f.Code, "server_error")
	// Codex sends the request again after any code that it does not know.
	if f.Status != http.StatusTooManyRequests && (f.Cause.Kind == sdk.Invalid || f.Cause.Kind == sdk.Unsupported) {
		code = "invalid_prompt"
	}
	response := e.response("failed")
	response["store"], response["error"] = false, gin.H{"code": code, "message": f.Cause.Message}
	e.send(s, "failed", gin.H{"response": response})
}
