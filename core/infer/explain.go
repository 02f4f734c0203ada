package infer

import (
	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
)

// explain compares the prompt of a leading choice, which its engine has read, with the model's earlier ones.
// It runs after the last token, so that no token waits for it.
func (c *choice) explain(instance *pool.Instance) {
	sequence := c.sequence()
	if c.leader != nil || !sequence.Usage.Known() {
		return
	}
	r := c.run.request
	p := explain.Prompt{Request: &c.request, Chat: r.Chat, MessagePaths: r.MessagePaths, Usage: sequence.Usage, Past: c.past, Loaded: instance.Loaded}
	if string(c.request.Extra["cache_prompt"]) == "false" {
		p.Bypass = "cache_prompt"
	} else if c.scores() {
		p.Bypass = "echo"
	}
	miss, withoutCount, entry := c.run.history.Explain(p)
	// With several choices the client may send any of them back, so the reply is kept only if there is one.
	if r.Chat != nil && r.N <= 1 {
		c.builder.ended = func() {
			entry.AddReply(explain.Reply{Written: c.builder.written, Message: c.builder.message(), Usage: sequence.Usage})
		}
	}
	if c.explained = sequence.Explain(miss); c.hidesHit(sequence) {
		miss = withoutCount
	}
	if r.Explain {
		c.update(func(s *report.Sequence) { s.Shown = s.Explain(miss) })
	}
}
