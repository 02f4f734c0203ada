package chat

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// ControlTokens knows one model's control tokens. It is safe for concurrent use.
type ControlTokens struct {
	control  trie
	bos, eos string
	addBOS   bool
}

// NewControlTokens indexes a vocabulary's control tokens, BOS and EOS among them.
func NewControlTokens(v sdk.Vocab) *ControlTokens {
	m := &ControlTokens{bos: v.BOS, eos: v.EOS, addBOS: v.AddBOS && v.BOS != ""}
	for _, spelling := range slices.Concat(v.Control, []string{v.BOS, v.EOS}) {
		m.control.add(spelling)
	}
	return m
}

// Raw returns the prompt for text that may hold control tokens, such as a raw completion's. It is cut at every control
// token, and begins with BOS if the model wants one.
func (c *ControlTokens) Raw(text string) sdk.Prompt { return c.withBOS(c.Cut(text)) }

// Cut splits text at every control token, taking the longest where several begin together.
func (c *ControlTokens) Cut(text string) sdk.Prompt {
	if text == "" {
		return nil
	}
	// The parts are counted first, since growing a list of a million would leave several times its size as garbage. The
	// extra one is for BOS.
	count := 1
	c.eachPart(text, func(sdk.Part) { count++ })
	prompt := make(sdk.Prompt, 0, count)
	c.eachPart(text, func(part sdk.Part) { prompt = append(prompt, part) })
	return prompt
}

func (c *ControlTokens) eachPart(text string, visit func(sdk.Part)) {
	done := 0
	for i := 0; i < len(text); i++ {
		if !c.control.starts[text[i]] {
			continue
		}
		n, _ := c.control.match(text[i:])
		if n == 0 {
			continue
		}
		if done < i {
			visit(sdk.Part{Text: text[done:i]})
		}
		done = i + n
		visit(sdk.Part{Control: text[i:done]})
		i = done - 1
	}
	if done < len(text) {
		visit(sdk.Part{Text: text[done:]})
	}
}

func (c *ControlTokens) isControl(s string) bool {
	n, _ := c.control.match(s)
	return n == len(s)
}

func (c *ControlTokens) withBOS(prompt sdk.Prompt) sdk.Prompt {
	if !c.addBOS {
		return prompt
	}
	// Some templates leak a line break before the BOS that they print.
	first := slices.IndexFunc(prompt, func(p sdk.Part) bool {
		return p.Control != "" || p.Image != nil || strings.TrimSpace(p.Text) != ""
	})
	if first >= 0 && prompt[first].Control == c.bos {
		return prompt
	}
	return slices.Insert(prompt, 0, sdk.Part{Control: c.bos, AddedBOS: true})
}
