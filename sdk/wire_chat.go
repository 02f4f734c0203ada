package sdk

import pb "github.com/tacho/tacho/sdk/proto/v1"

func chatToWire(c *Chat) *pb.Chat {
	if c == nil {
		return nil
	}
	return &pb.Chat{
		Messages: mapSlice(c.Messages, messageToWire), Tools: mapSlice(c.Tools, toolToWire),
		ToolChoice: &pb.ToolChoice{
			Mode: pb.ToolChoice_Mode(c.ToolChoice.Mode), Name: c.ToolChoice.Name, Single: c.ToolChoice.Single,
		},
		ContinueLast: c.Continue, Effort: c.Effort, Kwargs: c.Kwargs,
	}
}

func chatFromWire(c *pb.Chat) *Chat {
	if c == nil {
		return nil
	}
	choice := c.GetToolChoice()
	return &Chat{
		Messages: mapSlice(c.GetMessages(), messageFromWire), Tools: mapSlice(c.GetTools(), toolFromWire),
		ToolChoice: ToolChoice{Mode: ToolMode(choice.GetMode()), Name: choice.GetName(), Single: choice.GetSingle()},
		Continue:   c.GetContinueLast(), Effort: c.GetEffort(), Kwargs: c.GetKwargs(),
	}
}

func messageToWire(m Message) *pb.Message {
	return &pb.Message{
		Role: m.Role, Name: m.Name, Content: mapSlice(m.Content, partToWire),
		Reasoning: m.Reasoning, Calls: mapSlice(m.Calls, callToWire[Call]), CallId: m.CallID,
	}
}

func messageFromWire(m *pb.Message) Message {
	return Message{
		Role: m.GetRole(), Name: m.GetName(), Content: mapSlice(m.GetContent(), partFromWire),
		Reasoning: m.GetReasoning(), Calls: mapSlice(m.GetCalls(), callFromWire[Call]), CallID: m.GetCallId(),
	}
}

func toolToWire(t Tool) *pb.Tool {
	return &pb.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters, Strict: t.Strict}
}

func toolFromWire(t *pb.Tool) Tool {
	return Tool{Name: t.GetName(), Description: t.GetDescription(), Parameters: t.GetParameters(), Strict: t.GetStrict()}
}

func callToWire[T Call | CallDelta](call T) *pb.Call {
	c := Call(call)
	return &pb.Call{Id: c.ID, Name: c.Name, Arguments: c.Arguments}
}

func callFromWire[T Call | CallDelta](c *pb.Call) T {
	return T(Call{ID: c.GetId(), Name: c.GetName(), Arguments: c.GetArguments()})
}

func constraintToWire(c Constraint) *pb.Constraint {
	return &pb.Constraint{
		Kind: pb.Constraint_Kind(c.Kind), Source: c.Source, Strict: c.Strict, Controls: c.Controls, Triggers: c.Triggers,
		Rules: mapSlice(c.Rules, func(r SchemaRule) *pb.SchemaRule {
			return &pb.SchemaRule{Name: r.Name, Schema: r.Schema, Strict: r.Strict, Until: r.Until}
		}),
	}
}

func constraintFromWire(c *pb.Constraint) Constraint {
	return Constraint{
		Kind: ConstraintKind(c.GetKind()), Source: c.GetSource(), Strict: c.GetStrict(),
		Controls: c.GetControls(), Triggers: c.GetTriggers(),
		Rules: mapSlice(c.GetRules(), func(r *pb.SchemaRule) SchemaRule {
			return SchemaRule{Name: r.GetName(), Schema: r.GetSchema(), Strict: r.GetStrict(), Until: r.GetUntil()}
		}),
	}
}

func reasoningToWire(r Reasoning) *pb.Reasoning {
	return &pb.Reasoning{Open: r.Open, Close: r.Close, Begun: r.Begun, Budget: optToWire[int64](r.Budget)}
}

func reasoningFromWire(r *pb.Reasoning) Reasoning {
	if r == nil {
		return Reasoning{}
	}
	return Reasoning{Open: r.GetOpen(), Close: r.GetClose(), Begun: r.GetBegun(), Budget: optFromWire[int](r.Budget)}
}
