package responses

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

const inProgress = "in_progress"

func (e *encoder) isCustom(b infer.Block) bool {
	return b.Kind == infer.CallBlock && e.tools.find(b.Name).custom
}

func (e *encoder) isBuiltin(b infer.Block) bool {
	return b.Kind == infer.CallBlock && e.tools.find(b.Name).builtin != nil
}

func (e *encoder) itemID(index int, b infer.Block) string {
	prefix := [...]string{infer.TextBlock: "msg_", infer.ReasoningBlock: "rs_", infer.CallBlock: "fc_"}[b.Kind]
	if e.isCustom(b) {
		prefix = "ctc_"
	}
	return prefix + e.meta.ID + "_" + strconv.Itoa(index)
}

// responseOf returns the id of the response that made an item.
func responseOf(itemID string) string {
	_, rest, _ := strings.Cut(itemID, "_")
	id, _, _ := strings.Cut(rest, "_")
	return idPrefix + id
}

// item returns a block as the output item at that index. An item that is in progress has no content yet.
func (e *encoder) item(index int, b infer.Block, status string) any {
	done := status != inProgress
	if done && b.Broken() {
		status = "incomplete"
	}
	header := func(kind string) itemHeader { return itemHeader{kind, e.itemID(index, b), status} }
	switch b.Kind {
	case infer.TextBlock:
		item := messageItem{header("message"), "assistant", []outputText{}}
		if done {
			item.Content = []outputText{e.outputText(b)}
		}
		return item
	case infer.ReasoningBlock:
		item := reasoningItem{itemHeader: header("reasoning"), Content: []textPart{}, Summary: []textPart{}}
		if done {
			item.Content, item.Summary = []textPart{{"reasoning_text", b.Text}}, []textPart{summary(b.Text)}
		}
		return item
	}
	tool := e.tools.find(b.Name)
	if tool.builtin != nil {
		return builtinCallItem{header(tool.name + "_call"), b.CallID, tool.builtin.encode(gjson.Parse(b.Text))}
	}
	if !done {
		b.Text = ""
	}
	item := callItem{CallID: b.CallID, Namespace: tool.namespace, Name: tool.name}
	if tool.custom {
		item.itemHeader, item.Input = header("custom_tool_call"), new(customInput(b.Text))
	} else {
		item.itemHeader, item.Arguments = header("function_call"), &b.Text
	}
	return item
}

func (e *encoder) outputText(b infer.Block) outputText {
	return outputText{textPart: textPart{"output_text", b.Text}, Logprobs: e.logprobs(b.Tokens)}
}

func summary(text string) textPart { return textPart{"summary_text", text} }

func (e *encoder) logprobs(tokens []infer.Token) []wire.TokenLogprob {
	if !e.request.Logprobs.IsSet() {
		tokens = nil
	}
	return wire.Logprobs(tokens)
}
