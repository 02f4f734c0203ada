package responses

import (
	"cmp"
	"net/http"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

var _ wire.EarlyFailer = (*encoder)(nil)

// header names and numbers the next event.
func (e *encoder) header(name string) eventHeader {
	e.sequence++
	return eventHeader{wire.EventType{Type: "response." + name}, e.sequence - 1}
}

// partHeader begins an event about the content of the latest item, which is made of that block.
func (e *encoder) partHeader(name string, b infer.Block) partHeader {
	h := partHeader{eventHeader: e.header(name), ItemID: e.itemID(e.items-1, b), OutputIndex: e.items - 1}
	if b.Kind != infer.CallBlock {
		h.ContentIndex = new(0)
	}
	return h
}

// summaryHeader is partHeader for the summary of a reasoning item.
func (e *encoder) summaryHeader(name string, b infer.Block) partHeader {
	h := e.partHeader("reasoning_summary_"+name, b)
	h.ContentIndex, h.SummaryIndex = nil, new(0)
	return h
}

func (e *encoder) sendResponse(s *wire.Stream, name string, r response) {
	s.Event(responseEvent{e.header(name), r, r.Measurements})
}

func (e *encoder) sendItem(s *wire.Stream, name string, b infer.Block, status string) {
	s.Event(itemEvent{e.header(name), e.items - 1, e.item(e.items-1, b, status)})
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
		e.sendResponse(s, "created", e.response(inProgress))
	}
	e.sendResponse(s, inProgress, e.response(inProgress))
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
	case b.Kind == infer.TextBlock && (b.Text != "" || e.request.Logprobs.IsSet()):
		s.Event(deltaEvent{e.partHeader("output_text.delta", b), b.Text, e.logprobs(b.Tokens)})
	case b.Text == "" || e.isCustom(b) || e.isBuiltin(b):
	case b.Kind == infer.ReasoningBlock:
		s.Event(deltaEvent{partHeader: e.partHeader("reasoning_text.delta", b), Delta: b.Text})
		s.Event(deltaEvent{partHeader: e.summaryHeader("text.delta", b), Delta: b.Text})
	default:
		s.Event(deltaEvent{partHeader: e.partHeader("function_call_arguments.delta", b), Delta: b.Text})
	}
}

func (e *encoder) openItem(s *wire.Stream, b infer.Block) {
	if e.items++; !e.isBuiltin(b) {
		e.sendItem(s, "output_item.added", b, inProgress)
	}
	switch b.Kind {
	case infer.TextBlock:
		s.Event(partEvent{e.partHeader("content_part.added", b), e.outputText(infer.Block{})})
	case infer.ReasoningBlock:
		s.Event(partEvent{e.summaryHeader("part.added", b), summary("")})
	}
}

func (e *encoder) closeItem(s *wire.Stream, b infer.Block, status string) {
	switch {
	case b.Kind == infer.TextBlock:
		part := e.outputText(b)
		s.Event(textDoneEvent{e.partHeader("output_text.done", b), b.Text, part.Logprobs})
		s.Event(partEvent{e.partHeader("content_part.done", b), part})
	case b.Kind == infer.ReasoningBlock:
		s.Event(textDoneEvent{partHeader: e.partHeader("reasoning_text.done", b), Text: b.Text})
		s.Event(textDoneEvent{partHeader: e.summaryHeader("text.done", b), Text: b.Text})
		s.Event(partEvent{e.summaryHeader("part.done", b), summary(b.Text)})
	case e.isBuiltin(b):
		// A built-in tool's call is announced only now, since clients read its arguments from output_item.added.
		e.sendItem(s, "output_item.added", b, inProgress)
	case e.isCustom(b):
		// Only the whole arguments tell which part of them is the input.
		input := customInput(b.Text)
		s.Event(deltaEvent{partHeader: e.partHeader("custom_tool_call_input.delta", b), Delta: input})
		s.Event(inputDoneEvent{e.partHeader("custom_tool_call_input.done", b), input})
	default:
		s.Event(argumentsDoneEvent{e.partHeader("function_call_arguments.done", b), e.tools.find(b.Name).name, b.Text})
	}
	e.sendItem(s, "output_item.done", b, status)
}

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	choice := reply.Choices[0]
	e.closeItem(s, choice.Blocks[len(choice.Blocks)-1], status(choice))
	e.sendResponse(s, status(choice), e.finish(reply))
}

// FailsInStream is true for a prompt that is too long, since Codex looks for that error only in response.failed.
func (e *encoder) FailsInStream(f *wire.Failure) bool { return f.Cause.Kind == sdk.ContextLength }

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	e.create(s)
	code := cmp.Or(f.Code, "server_error")
	// Codex sends the request again after any code that it does not know.
	if f.Status != http.StatusTooManyRequests && (f.Cause.Kind == sdk.Invalid || f.Cause.Kind == sdk.Unsupported) {
		code = "invalid_prompt"
	}
	r := e.response("failed")
	r.Store, r.Error = false, &responseError{code, f.Cause.Message}
	e.sendResponse(s, "failed", r)
}
