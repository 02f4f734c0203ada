package parse

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

func (g *grammar) calls(tools []sdk.Tool) {
	f := g.format
	// Any white space must keep a reply that may go free inside the grammar, since the parser reads on past it.
	if g.repeats() {
		g.define("gap", `[ \t\r\n]*`)
	} else {
		g.define("gap", "ws")
	}
	end := anyPrefix(f.end)
	if f.tags != nil {
		// The parameters' rules have the first mark.
		end = anyPrefix(f.end.solid()[1:])
	} else if f.object == nil {
		end = anyPrefix(marks{"}"}) + " " + end
	}
	next := anyPrefix(f.close)
	if !f.single && !g.reply.Choice.Single {
		call := g.start(f.head) + " after-call"
		if between := f.between.solid(); len(between) > 0 {
			call = between.sequence("") + " ws " + call
		}
		if next = either(call, next); len(f.open) == 0 && len(g.entries) > 1 {
			// A model may put its next call inside the same outer mark.
			next = either(next, g.start(g.entries[1].marks)+" after-call")
		}
	}
	g.define("after-call", "gap", end, next)

	calls, lead := g.start(g.entries[0].marks)+" after-call", "ws"
	if len(f.lead) > 0 {
		lead += " " + optional(f.lead.solid().sequence(""), "ws")
	}
	switch {
	case g.forced():
		g.define("root", lead, calls)
	case g.formatted():
		g.define("root", lead, calls, "|", answerRule)
	default:
		g.triggeredRoot(tools)
	}
}

// start returns the rule for marks up to a call's arguments, and those.
func (g *grammar) start(m marks) string {
	shared, rest := m.trimLeft().beforeName()
	switch {
	case g.format.object != nil && len(shared) > 0:
		return shared.trimRight().sequence("") + " ws object"
	case g.format.object != nil:
		return "object"
	case len(shared) > 0 && rest[0] == nameSlot && tag.MatchString(shared[len(shared)-1]):
		return shared.sequence("") + ` " "? tool`
	}
	return shared.sequence("") + " tool"
}

// beforeName splits marks where the tools' rules begin.
func (m marks) beforeName() (shared, rest marks) {
	if i := slices.IndexFunc(m, isName); i >= 0 {
		return m[:i], m[i:]
	}
	return m, nil
}
