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

	started, writing bool
}

func (e *encoder) message(f report.Figures) gin.H {
	return gin.H{
		"id": "msg_" + e.meta.ID, "type": "message", "role": "assistant", "model": e.meta.Model,
		"content": []gin.H{}, "stop_reason": nil, "stop_sequence": nil, "usage": usage(f),
	}
}

// usage counts input without the cache, unlike OpenAI's.
func usage(f report.Figures) gin.H {
	u := gin.H{"input_tokens": f.Computed(), "cache_creation_input_tokens": 0, "output_tokens": f.Completion}
	if cached, ok := f.Cached.Get(); ok {
		u["cache_read_input_tokens"] = cached
	}
	return u
}

func textBlock(text string) gin.H { return gin.H{"type": "text", "text": text} }

func (e *encoder) stop(reply *infer.Reply) (reason string, sequence *string) {
	switch finish := reply.Choices[0].Finish; {
	case finish.Reason == sdk.FinishStop:
		return "stop_sequence", &finish.Stop
	case finish.Reason != sdk.FinishLength:
		return "end_turn", nil
	case reply.Figures.Completion < e.maxTokens:
		return "model_context_window_exceeded", nil
	}
	return "max_tokens", nil
}

func (e *encoder) Whole(reply *infer.Reply) any {
	m := e.message(reply.Figures)
	m["content"], m["timings"] = []gin.H{textBlock(reply.Choices[0].Text)}, reply.Figures.Report()
	m["stop_reason"], m["stop_sequence"] = e.stop(reply)
	return m
}

func (e *encoder) start(s *wire.Stream, f report.Figures) {
	if !e.started {
		e.started = true
		s.Event("message_start", gin.H{"message": e.message(f)})
	}
}

func (e *encoder) openBlock(s *wire.Stream) {
	if !e.writing {
		e.writing = true
		s.Event("content_block_start", gin.H{"index": 0, "content_block": textBlock("")})
	}
}

func (e *encoder) Event(s *wire.Stream, event infer.Event) {
	switch event := event.(type) {
	case infer.Admitted:
		e.start(s, event.Figures)
	case infer.Text:
		if event.Text != "" {
			e.openBlock(s)
			s.Event("content_block_delta", gin.H{"index": 0, "delta": gin.H{"type": "text_delta", "text": event.Text}})
		}
	}
}

func (e *encoder) Idle(s *wire.Stream) {
	e.start(s, report.Figures{})
	s.Event("ping", gin.H{})
}

func (e *encoder) End(s *wire.Stream, reply *infer.Reply) {
	e.openBlock(s)
	s.Event("content_block_stop", gin.H{"index": 0})
	reason, sequence := e.stop(reply)
	s.Event("message_delta", gin.H{
		"delta": gin.H{"stop_reason": reason, "stop_sequence": sequence},
		"usage": usage(reply.Figures), "timings": reply.Figures.Report(),
	})
	s.Event("message_stop", gin.H{})
}

func (e *encoder) Fail(s *wire.Stream, f *wire.Failure) {
	_, body := Error(f)
	s.Event("error", body)
}
