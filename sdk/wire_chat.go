package sdk

import (
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func chatFromWire(c *pb.Chat) *Chat {
	if c == nil {
		return nil
	}
	choice := c.GetToolChoice()
	return &Chat{
		Messages: wire.Map(c.GetMessages(), messageFromWire), Tools: wire.Map(c.GetTools(), toolFromWire),
		ToolChoice: ToolChoice{Mode: ToolMode(choice.GetMode()), Name: choice.GetName(), Single: choice.GetSingle()},
		Continue:   c.GetContinueLast(), Effort: c.GetEffort(), Kwargs: c.GetKwargs(), NoGenerationPrompt: c.GetNoGenerationPrompt(),
	}
}

func messageFromWire(m *pb.Message) Message {
	return Message{
		Role: m.GetRole(), Name: m.GetName(), Content: wire.Map(m.GetContent(), partFromWire),
		Reasoning: m.GetReasoning(), Calls: wire.Map(m.GetCalls(), callFromWire), CallID: m.GetCallId(),
	}
}

func toolFromWire(t *pb.Tool) Tool {
	return Tool{Name: t.GetName(), Description: t.GetDescription(), Parameters: t.GetParameters(), Strict: t.GetStrict()}
}

func callToWire(c CallDelta) *pb.Call {
	return &pb.Call{Id: c.ID, Name: c.Name, Arguments: c.Arguments}
}

func callFromWire(c *pb.Call) Call {
	return Call{ID: c.GetId(), Name: c.GetName(), Arguments: c.GetArguments()}
}

func constraintFromWire(c *pb.Constraint) Constraint {
	return Constraint{
		Kind: ConstraintKind(c.GetKind()), Source: c.GetSource(), Strict: c.GetStrict(),
		Controls: c.GetControls(), Triggers: c.GetTriggers(), Repeats: c.GetRepeats(),
		Rules: wire.Map(c.GetRules(), func(r *pb.SchemaRule) SchemaRule {
			return SchemaRule{
				Name: r.GetName(), Schema: r.GetSchema(), Strict: r.GetStrict(), Until: r.GetUntil(),
				Arguments: r.GetArguments(), Quote: r.GetQuote(),
			}
		}),
	}
}

func reasoningFromWire(r *pb.Reasoning) Reasoning {
	if r == nil {
		return Reasoning{}
	}
	return Reasoning{
		Open: r.GetOpen(), Close: r.GetClose(), Begun: r.GetBegun(), Budget: optFromWire[int](r.Budget),
		BeforeClose: r.GetBeforeClose(), AfterClose: r.GetAfterClose(),
	}
}
