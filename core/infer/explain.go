package infer

import (
	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
)

// explain compares the prompt of a leading choice, which its engine has read, with the model's earlier ones.
// It runs after the last token, so that no token waits for it.
func (c *choice) explain(instance *pool.Instance) {
	if c.leader != nil || !c.sequence.Usage.Known() {
		return
	}
	r := c.run.request
	p := explain.Prompt{Request: &c.request, Chat: r.Chat, Places: r.Places, Usage: c.sequence.Usage, Past: c.past, Loaded: instance.Loaded}
	if string(c.request.Extra["cache_prompt"]) == "false" {
		p.Bypass = "cache_prompt"
	} else if c.scores() {
		p.Bypass = "echo"
	}
	miss, blind, entry := c.run.history.Explain(p)
	// Of several choices, any may come back.
	if r.Chat != nil && r.N <= 1 {
		c.transcript.ended = func() {
			entry.Answer(explain.Reply{Written: c.transcript.written, Message: c.transcript.message(), Usage: c.sequence.Usage})
		}
	}
	if c.explained = c.sequence.Explain(miss); c.sequence.Withheld || c.run.service.reporter.HideCache.Load() {
		miss = blind
	}
	if r.Explain {
		c.sequence.Shown = c.sequence.Explain(miss)
	}
}
