package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// triggered reports whether the reply is unconstrained until it begins a call.
func (g *grammar) triggered() bool { return !g.forced() && !g.formatted() }

// repeats reports whether the reply is unconstrained again after its calls.
func (g *grammar) repeats() bool {
	return g.reply.CallConstraints && g.triggered() && !g.reply.Choice.Single && (!g.format.single || !g.guaranteed)
}

// mentionBefore are the characters after which a call's marker may be only a mention in a sentence.
var mentionBefore = []string{" ", "`", `"`, "'", "(", "*"}

func (g *grammar) triggeredRoot(tools []sdk.Tool) {
	var choices, openers []string
	for _, e := range g.openings {
		calls := g.start(e.markers) + " after-call"
		choices, g.openers = append(choices, calls), append(g.openers, g.triggersOf(e, tools)...)
		if openers = append(openers, e.opener()); !e.tagged || !g.reply.CallConstraints {
			continue
		}
		choices = append(choices, eitherOf(mentionBefore)+" "+either(calls, quote(e.first())+" "+g.mentionAfter(e, tools)+" after-talk"))
		for _, before := range mentionBefore {
			g.triggers = append(g.triggers, before+e.first())
		}
	}
	if g.repeats() {
		g.define("after-talk", `""`)
	} else {
		// The grammar never releases this reply, so it must itself match the prose up to the next call.
		g.textWithout("prose", openers...)
		g.define("after-talk", "prose root?")
	}
	g.triggers = append(g.triggers, g.openers...)
	g.define("root", either(choices...))
}

// mentionAfter returns the rule for text after a marker that shows it was only a mention.
func (g *grammar) mentionAfter(e opening, tools []sdk.Tool) string {
	const punctuation, word = "[`\"'.,:;)*!?] | \"</\"", `" " [a-zA-Z]`
	switch next := e.markers[1:]; {
	case strings.HasPrefix(next.String(), " "):
		return either(punctuation)
	case !g.guaranteed || !isName(next.first()):
		return either(punctuation, word)
	}
	// The word could be a tool's name, and that call would then escape the grammar.
	ends := []string{word, `","`}
	if !slices.ContainsFunc(tools, func(t sdk.Tool) bool { return strings.Contains(t.Name, ".") }) {
		ends = append(ends, `"."`)
	}
	return either(punctuation, word+"{1,24} "+either(ends...))
}

// triggersOf returns the strings that show that a call has begun. An opener that prose could contain is extended with
// what must follow it.
func (g *grammar) triggersOf(e opening, tools []sdk.Tool) (triggers []string) {
	o := g.format.object
	if e.tagged {
		return []string{e.first()}
	} else if o != nil && len(e.markers) > 0 {
		return []string{e.String() + "{"}
	}
	for _, tool := range tools {
		if o != nil {
			triggers = append(triggers, o.head()+tool.Name+`"`, `{"type": "function", `+o.head()[1:]+tool.Name+`"`)
			continue
		}
		shared, rest := e.beforeName()
		if trigger := slices.Concat(shared, rest[:min(len(rest), 2)]).fill(tool.Name, 0); len(rest) > 1 {
			triggers = append(triggers, trigger)
		} else {
			triggers = append(triggers, trigger+"{")
		}
	}
	return triggers
}
