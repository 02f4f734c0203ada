package parse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// constrain sets the plan's Constraint to a grammar for the tool calls and any response format, if the request needs
// one or the engine can apply one unasked.
func (p *Plan) constrain() error {
	r, f := p.reply, p.reply.Tools
	strict := slices.ContainsFunc(r.Offered, func(t sdk.Tool) bool { return t.Strict })
	p.anyExact = p.forced() || strict
	p.guaranteed = f != nil && (p.anyExact || p.formatted() || r.Choice.Single && f != harmonyTools)
	switch {
	case f == nil && p.forced():
		return unknownFormat("tool_choice", "a call cannot be required")
	case f == nil && strict:
		return unknownFormat("tools", "a tool cannot be strict")
	case f == nil, !p.guaranteed && !r.CallConstraints:
		return nil
	case f.quote != "" && !r.CallConstraints:
		return refuse(sdk.Unsupported, "tools", "this model's engine cannot enforce its format of calls")
	case p.formatted() && r.Format.Kind != sdk.JSONSchema:
		return refuse(sdk.Unsupported, "tools", `tools cannot be combined with a regex or a grammar unless tool_choice is "none" or "required"`)
	case p.formatted() && p.openings[0].opener() == "{":
		return refuse(sdk.Unsupported, "tools", `this model's calls look like any other JSON, `+
			`so tools cannot be combined with a response format unless tool_choice is "none" or "required"`)
	}

	g, err := p.writeGrammar()
	if err != nil && (p.anyExact || p.formatted()) {
		return err
	} else if err != nil {
		// The request does not depend on this grammar, so it goes on without it.
		p.guaranteed = false
		return nil
	}
	p.Constraint = sdk.Constraint{
		Kind: sdk.GBNF, Source: g.source.String(), Strict: strict, Rules: g.schemas, Triggers: g.triggers, Repeats: g.repeats(),
	}
	p.constrained, p.Markers = true, f.markerRuns()
	return nil
}

func unknownFormat(param, consequence string) error {
	return refuse(sdk.Unsupported, param, "the format of this model's tool calls is not known, so %s; "+
		"its operator can set tool_parser to one of %s", consequence, strings.Join(ToolFormats, ", "))
}

func refuse(kind sdk.ErrorKind, param, format string, args ...any) error {
	return &sdk.Error{Kind: kind, Param: param, Message: fmt.Sprintf(format, args...)}
}
