package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

type encoder struct {
	meta      *wire.Meta
	maxTokens int

	started bool
	// blocks counts the blocks that have been opened, and kind is the last one's.
	blocks int
	kind   infer.Kind
}

func (e *encoder) message(f report.Figures) message {
	m := message{ID: "msg_" + e.meta.ID, Type: "message", Role: "assistant", Model: e.meta.Model, Content: []any{}, Usage: newUsage(f)}
	m.Usage.Tier = e.meta.TierName("batch", "standard", "priority")
	return m
}

func newUsage(f report.Figures) usage {
	u := usage{InputTokens: f.Uncached(), CacheRead: wire.NilIfUnset(f.Cached), OutputTokens: f.Completion}
	if thinking, ok := f.Reasoning.Get(); ok {
		u.OutputDetails = &outputDetails{thinking}
	}
	return u
}

func (e *encoder) stop(reply *infer.Reply) stop {
	switch finish := reply.Choices[0].Finish; {
	case finish.Calls:
		return stop{Reason: new("tool_use")}
	case finish.Reason == sdk.FinishStop:
		return stop{Reason: new("stop_sequence"), Sequence: &finish.Stop}
	case finish.Reason != sdk.FinishLength:
		return stop{Reason: new("end_turn")}
	case reply.Figures.Known() && reply.Figures.Completion < e.maxTokens:
		return stop{Reason: new("model_context_window_exceeded")}
	}
	return stop{Reason: new("max_tokens")}
}

// newBlock returns a content block that holds all of b's text.
func newBlock(b infer.Block) any {
	switch b.Kind {
	case infer.ReasoningBlock:
		return thinkingBlock{Type: "thinking", Thinking: b.Text}
	case infer.CallBlock:
		return toolUseBlock{Type: "tool_use", ID: b.CallID, Name: b.Name, Input: newInput(b.Text)}
	}
	return textBlock{"text", b.Text}
}

func newInput(arguments string) any {
	if arguments = cmp.Or(strings.TrimSpace(arguments), "{}"); arguments[0] == '{' && json.Valid([]byte(arguments)) {
		return json.RawMessage(arguments)
	}
	return invalidInput{arguments}
}

func newDelta(b infer.Block) any {
	switch b.Kind {
	case infer.ReasoningBlock:
		return thinkingDelta{"thinking_delta", b.Text}
	case infer.CallBlock:
		return inputDelta{"input_json_delta", b.Text}
	}
	return textBlock{"text_delta", b.Text}
}

func (e *encoder) Whole(reply *infer.Reply) any {
	m := e.message(reply.Figures)
	for _, b := range reply.Choices[0].Blocks {
		m.Content = append(m.Content, newBlock(b))
	}
	m.stop, m.Measurements = e.stop(reply), wire.NewMeasurements(reply.Figures)
	return m
}

func named(name string) wire.EventType { return wire.EventType{Type: name} }

// blockEvent begins an event about the latest block.
func (e *encoder) blockEvent(name string) blockEvent { return blockEvent{named(name), e.blocks - 1} }

func (e *encoder) start(s *wire.Stream, f report.Figures) {
	if !e.started {
		e.started = true
		s.Event(messageStart{named("message_start"), e.message(f)})
	}
}

func (e *encoder) openBlock(s *wire.Stream, b infer.Block) {
	e.blocks, e.kind, b.Text = e.blocks+1, b.Kind, ""
	s.Event(blockStart{e.blockEvent("content_block_start"), newBlock(b)})
}

func (e *encoder) addToBlock(s *wire.Stream, delta any) {
	s.Event(blockDelta{e.blockEvent("content_block_delta"), delta})
}

func (e *encoder) closeBlock(s *wire.Stream) {
	if e.blocks == 0 {
		return
	}
	if e.kind == infer.ReasoningBlock {
		e.addToBlock(s, signatureDelta{Type: "signature_delta"})
	}
	s.Event(e.blockEvent("content_block_stop"))
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) {
	switch event := event.(type) {
	case infer.Admitted:
		e.start(s, event.Figures)
	case infer.Text:
		if event.Begins {
			e.closeBlock(s)
			e.openBlock(s, event.Block)
		}
		if event.Text != "" {
			e.addToBlock(s, newDelta(event.Block))
		}
	}
}

func (e *encoder) Idle(s *wire.Stream) {
	e.start(s, report.Figures{})
	s.Event(named("ping"))
}

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	e.closeBlock(s)
	s.Event(messageDelta{named("message_delta"), e.stop(reply), newUsage(reply.Figures), wire.NewMeasurements(reply.Figures)})
	s.Event(named("message_stop"))
}

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	_, body := newError(f)
	s.Event(body)
}
