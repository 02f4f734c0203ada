package infer

import (
	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// prompted describes the choice's prompt for a comparison with earlier ones.
func (c *choice) prompted() explain.Prompt {
	r := c.run.request
	return explain.Prompt{Request: &c.request, Chat: r.Chat, Places: r.Places, Usage: c.sequence.Usage, Past: c.past}
}

// explain compares the prompt of a leading choice, which its engine has read, with the model's earlier ones.
// It runs after the last token, so that no token waits for it.
func (c *choice) explain(instance *pool.Instance) {
	if c.leader != nil || !c.sequence.Usage.Known() {
		return
	}
	p := c.prompted()
	if p.Loaded = instance.Loaded; c.run.sharesCache {
		p.Reply = c.message()
	}
	if string(c.request.Extra["cache_prompt"]) == "false" {
		p.Bypass = "cache_prompt"
	} else if c.scores() {
		p.Bypass = "echo"
	}
	miss, blind := c.run.history.Explain(p)
	if c.sequence.Withheld {
		miss = blind
	}
	if c.explained = c.sequence.Explain(miss, c.run.load); c.run.service.reporter.HideCache.Load() {
		miss = blind
	}
	if c.run.request.Explain {
		c.sequence.Shown = c.sequence.Explain(miss, c.run.load)
	}
}

// message is the reply as a next turn would send it back, less the calls' arguments.
func (c *choice) message() sdk.Message {
	reply := Choice{Blocks: c.transcript.whole()}
	m := sdk.Message{Role: "assistant", Content: []sdk.Part{{Text: reply.Join(Said)}}, Reasoning: reply.Join(Thought)}
	for _, b := range reply.Blocks {
		if b.Kind == Called {
			m.Calls = append(m.Calls, sdk.Call{Name: b.Name})
		}
	}
	return m
}
