package launch

import (
	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func chatToWire(c *sdk.Chat) *pb.Chat {
	if c == nil {
		return nil
	}
	return &pb.Chat{
		Messages: wire.Map(c.Messages, messageToWire), Tools: wire.Map(c.Tools, toolToWire),
		ToolChoice: &pb.ToolChoice{
			Mode: pb.ToolChoice_Mode(c.ToolChoice.Mode), Name: c.ToolChoice.Name, Single: c.ToolChoice.Single,
		},
		ContinueLast: c.Continue, Effort: c.Effort, Kwargs: c.Kwargs, NoGenerationPrompt: c.NoGenerationPrompt,
	}
}

func messageToWire(m sdk.Message) *pb.Message {
	return &pb.Message{
		Role: m.Role, Name: m.Name, Content: wire.Map(m.Content, partToWire),
		Reasoning: m.Reasoning, Calls: wire.Map(m.Calls, callToWire), CallId: m.CallID,
	}
}

func toolToWire(t sdk.Tool) *pb.Tool {
	return &pb.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters, Strict: t.Strict}
}

func callToWire(c sdk.Call) *pb.Call {
	return &pb.Call{Id: c.ID, Name: c.Name, Arguments: c.Arguments}
}

func callFromWire(c *pb.Call) sdk.CallDelta {
	return sdk.CallDelta{ID: c.GetId(), Name: c.GetName(), Arguments: c.GetArguments()}
}

func constraintToWire(c sdk.Constraint) *pb.Constraint {
	return &pb.Constraint{
		Kind: pb.Constraint_Kind(c.Kind), Source: c.Source, Strict: c.Strict, Controls: c.Controls, Triggers: c.Triggers, Repeats: c.Repeats,
		Rules: wire.Map(c.Rules, func(r sdk.SchemaRule) *pb.SchemaRule {
			return &pb.SchemaRule{Name: r.Name, Schema: r.Schema, Strict: r.Strict, Until: r.Until, Arguments: r.Arguments, Quote: r.Quote}
		}),
	}
}

func reasoningToWire(r sdk.Reasoning) *pb.Reasoning {
	return &pb.Reasoning{
		Open: r.Open, Close: r.Close, Begun: r.Begun, Budget: wire.Optional[int64](r.Budget.Get()),
		BeforeClose: r.BeforeClose, AfterClose: r.AfterClose,
	}
}
