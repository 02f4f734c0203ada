package responses

import (
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

const inProgress = "in_progress"

func (e *encoder) isCustom(b infer.Block) bool {
	return b.Kind == infer.Called && e.tools.find(b.Name).custom
}

func (e *encoder) isBuiltin(b infer.Block) bool {
	return b.Kind == infer.Called && e.tools.find(b.Name).builtin != nil
}

func (e *encoder) itemID(index int, b infer.Block) string {
	prefix := [...]string{infer.Said: "msg_", infer.Thought: "rs_", infer.Called: "fc_"}[b.Kind]
	if e.isCustom(b) {
		prefix = "ctc_"
	}
	return prefix + e.meta.ID + "_" + strconv.Itoa(index)
}

// responseOf is the id of the response that made an item.
func responseOf(itemID string) string {
	_, rest, _ := strings.Cut(itemID, "_")
	id, _, _ := strings.Cut(rest, "_")
	return idPrefix + id
}

// item is a block as the output item at that index. One that is in progress has no content yet.
func (e *encoder) item(index int, b infer.Block, status string) gin.H {
	if status != inProgress && b.Broken() {
		status = "incomplete"
	}
	item, content := gin.H{"id": e.itemID(index, b), "status": status}, []gin.H{}
	if e.isBuiltin(b) {
		tool := e.tools.find(b.Name)
		item["type"], item["call_id"], item[tool.builtin.key] = tool.name+"_call", b.CallID, tool.builtin.write(gjson.Parse(b.Text))
		if tool.name == toolSearch {
			item["execution"] = "client"
		}
		return item
	}
	if status == inProgress {
		b.Text = ""
	} else if b.Kind != infer.Called {
		content = append(content, e.part(b))
	}
	switch b.Kind {
	case infer.Said:
		item["type"], item["role"], item["content"] = "message", "assistant", content
	case infer.Thought:
		item["type"], item["summary"], item["content"] = "reasoning", []gin.H{}, content
		// The AI SDK reads only the summary, and when nothing is stored it drops an item without encrypted content.
		if item["encrypted_content"] = ""; status != inProgress {
			item["summary"] = []gin.H{summary(b.Text)}
		}
	case infer.Called:
		tool := e.tools.find(b.Name)
		if item["call_id"], item["name"] = b.CallID, tool.name; tool.namespace != "" {
			item["namespace"] = tool.namespace
		}
		if tool.custom {
			item["type"], item["input"] = "custom_tool_call", customInput(b.Text)
		} else {
			item["type"], item["arguments"] = "function_call", b.Text
		}
	}
	return item
}

func (e *encoder) part(b infer.Block) gin.H {
	if b.Kind == infer.Thought {
		return gin.H{"type": "reasoning_text", "text": b.Text}
	}
	return gin.H{"type": "output_text", "text": b.Text, "annotations": []gin.H{}, "logprobs": e.logprobs(b.Tokens)}
}

func summary(text string) gin.H { return gin.H{"type": "summary_text", "text": text} }

func (e *encoder) logprobs(tokens []infer.Token) []wire.TokenLogprob {
	if !e.request.Logprobs.IsSet() {
		tokens = nil
	}
	return wire.Logprobs(tokens)
}
