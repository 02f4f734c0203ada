package anthropic

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

type encoder struct {
	meta      *wire.Meta
	maxTokens int

	started bool
	// blocks counts those that have been opened, and kind is the last one's.
	blocks int
	kind   infer.Kind
}

func (e *encoder) message(f report.Figures) gin.H {
	used := usage(f)
	if tier := e.meta.TierName("batch", "standard", "priority"); tier != "" {
		used["service_tier"] = tier
	}
	return gin.H{
		"id": "msg_" + e.meta.ID, "type": "message", "role": "assistant", "model": e.meta.Model,
		"content": []gin.H{}, "stop_reason": nil, "stop_sequence": nil, "usage": used,
	}
}

// usage counts input without the cache, unlike OpenAI's.
func usage(f report.Figures) gin.H {
	u := gin.H{"input_tokens": f.Uncached(), "cache_creation_input_tokens": 0, "output_tokens": f.Completion}
	if cached, ok := f.Cached.Get(); ok {
		u["cache_read_input_tokens"] = cached
	}
	if thinking, ok := f.Reasoning.Get(); ok {
		u["output_tokens_details"] = gin.H{"thinking_tokens": thinking}
	}
	return u
}

func (e *encoder) stop(reply *infer.Reply) (reason string, sequence *string) {
	switch finish := reply.Choices[0].Finish; {
	case finish.Calls:
		return "tool_use", nil
	case finish.Reason == sdk.FinishStop:
		return "stop_sequence", &finish.Stop
	case finish.Reason != sdk.FinishLength:
		return "end_turn", nil
	case reply.Figures.Known() && reply.Figures.Completion < e.maxTokens:
		return "model_context_window_exceeded", nil
	}
	return "max_tokens", nil
}

func (e *encoder) Whole(reply *infer.Reply) any {
	m := e.message(reply.Figures)
	var content []gin.H
	for _, b := range reply.Choices[0].Blocks {
		content = append(content, contentBlock(b))
	}
	m["content"] = content
	m["stop_reason"], m["stop_sequence"] = e.stop(reply)
	return wire.WithTimings(m, reply.Figures)
}

func (e *encoder) start(s *wire.Stream, f report.Figures) {
	if !e.started {
		e.started = true
		s.Event("message_start", gin.H{"message": e.message(f)})
	}
}

func (e *encoder) openBlock(s *wire.Stream, b infer.Block) {
	b.Text = ""
	s.Event("content_block_start", gin.H{"index": e.blocks, "content_block": contentBlock(b)})
	e.blocks, e.kind = e.blocks+1, b.Kind
}

func (e *encoder) addToBlock(s *wire.Stream, delta gin.H) {
	s.Event("content_block_delta", gin.H{"index": e.blocks - 1, "delta": delta})
}

func (e *encoder) closeBlock(s *wire.Stream) {
	if e.blocks == 0 {
		return
	}
	if e.kind == infer.Thought {
		e.addToBlock(s, gin.H{"type": "signature_delta", "signature": ""})
	}
	s.Event("content_block_stop", gin.H{"index": e.blocks - 1})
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
			e.addToBlock(s, blockDelta(event.Block))
		}
	}
}

func (e *encoder) Idle(s *wire.Stream) {
	e.start(s, report.Figures{})
	s.Event("ping", gin.H{})
}

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	e.closeBlock(s)
	reason, sequence := e.stop(reply)
	s.Event("message_delta", wire.WithTimings(gin.H{
		"delta": gin.H{"stop_reason": reason, "stop_sequence": sequence},
		"usage": usage(reply.Figures),
	}, reply.Figures))
	s.Event("message_stop", gin.H{})
}

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	_, body := Error(f)
	s.Event("error", body)
}
