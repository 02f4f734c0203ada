package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// triggered reports that the reply is free until it begins a call.
func (g *grammar) triggered() bool { return !g.forced() && !g.formatted() }

// repeats reports that the reply is free again after its calls.
func (g *grammar) repeats() bool {
	return g.reply.CallConstraints && g.triggered() && !g.reply.Choice.Single && (!g.format.single || !g.promised)
}

// talkBefore are the characters after which a call's mark may be a word in a sentence.
var talkBefore = []string{" ", "`", `"`, "'", "(", "*"}

func (g *grammar) triggeredRoot(tools []sdk.Tool) {
	var choices, openers []string
	for _, e := range g.entries {
		calls := g.start(e.marks) + " after-call"
		choices, g.openers = append(choices, calls), append(g.openers, g.triggersOf(e, tools)...)
		if openers = append(openers, e.opener()); !e.tagged || !g.reply.CallConstraints {
			continue
		}
		choices = append(choices, eitherOf(talkBefore)+" "+either(calls, quote(e.first())+" "+g.talkAfter(e, tools)+" after-talk"))
		for _, before := range talkBefore {
			g.triggers = append(g.triggers, before+e.first())
		}
	}
	if g.repeats() {
		g.define("after-talk", `""`)
	} else {
		// The reply is not freed again, so the grammar follows the prose up to the call.
		g.textWithout("prose", openers...)
		g.define("after-talk", "prose root?")
	}
	g.triggers = append(g.triggers, g.openers...)
	g.define("root", either(choices...))
}

// talkAfter returns the rule for what shows that the sentence goes on after the mark too.
func (g *grammar) talkAfter(e entry, tools []sdk.Tool) string {
	const punctuation, word = "[`\"'.,:;)*!?] | \"</\"", `" " [a-zA-Z]`
	switch next := e.marks[1:]; {
	case strings.HasPrefix(next.String(), " "):
		return either(punctuation)
	case !g.promised || !isName(next.first()):
		return either(punctuation, word)
	}
	// The word may be a tool's name, and then a call would go unheld.
	ends := []string{word, `","`}
	if !slices.ContainsFunc(tools, func(t sdk.Tool) bool { return strings.Contains(t.Name, ".") }) {
		ends = append(ends, `"."`)
	}
	return either(punctuation, word+"{1,24} "+either(ends...))
}

// triggersOf returns the texts that show a call to have begun. What prose might hold needs more after it.
func (g *grammar) triggersOf(e entry, tools []sdk.Tool) (triggers []string) {
	o := g.format.object
	if e.tagged {
		return []string{e.first()}
	} else if o != nil && len(e.marks) > 0 {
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
