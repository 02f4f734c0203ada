package responses

import (
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

const inProgress = "in_progress"

func (e *encoder) isCustom(b infer.Block) bool {
	return b.Kind == infer.Called && e.tools.find(b.Name).custom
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
	item, content := gin.H{"id": e.itemID(index, b), "status": status}, []gin.H{}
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

func (e *encoder) logprobs(tokens []infer.Token) []wire.TokenLogprob {
	if !e.request.Logprobs.IsSet() {
		tokens = nil
	}
	return wire.Logprobs(tokens)
}
