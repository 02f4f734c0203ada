package parse

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

func (g *grammar) calls(tools []sdk.Tool) {
	f := g.format
	// When the grammar can release the reply, any amount of white space must keep the reply inside it, because the
	// parser skips white space when it looks for the next call.
	if g.repeats() {
		g.define("gap", `[ \t\r\n]*`)
	} else {
		g.define("gap", "ws")
	}
	end := anyPrefix(f.end)
	if f.tags != nil {
		// The parameters' rules already include the first closing marker.
		end = anyPrefix(f.end.nonBlank()[1:])
	} else if f.object == nil {
		end = anyPrefix(markers{"}"}) + " " + end
	}
	next := anyPrefix(f.close)
	if !f.single && !g.reply.Choice.Single {
		call := g.start(f.head) + " after-call"
		if between := f.between.nonBlank(); len(between) > 0 {
			call = between.sequence("") + " ws " + call
		}
		if next = either(call, next); len(f.open) == 0 && len(g.openings) > 1 {
			// A model may put its next call inside the same outer marker.
			next = either(next, g.start(g.openings[1].markers)+" after-call")
		}
	}
	g.define("after-call", "gap", end, next)

	calls, lead := g.start(g.openings[0].markers)+" after-call", "ws"
	if len(f.preamble) > 0 {
		lead += " " + optional(f.preamble.nonBlank().sequence(""), "ws")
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

// start returns the rule for the markers m and the arguments that follow them.
func (g *grammar) start(m markers) string {
	shared, rest := m.trimLeft().beforeName()
	switch {
	case g.format.object != nil && len(shared) > 0:
		return shared.trimRight().sequence("") + " ws object"
	case g.format.object != nil:
		return "object"
	case len(shared) > 0 && rest[0] == namePlaceholder && tag.MatchString(shared[len(shared)-1]):
		return shared.sequence("") + ` " "? tool`
	}
	return shared.sequence("") + " tool"
}

// beforeName splits the markers at the tool's name, where each tool's own rule begins.
func (m markers) beforeName() (shared, rest markers) {
	if i := slices.IndexFunc(m, isName); i >= 0 {
		return m[:i], m[i:]
	}
	return m, nil
}
