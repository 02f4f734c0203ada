package anthropic

import (
	"encoding/json"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
)

// contentBlock is a block that holds all of b's text.
func contentBlock(b infer.Block) gin.H {
	switch b.Kind {
	case infer.Thought:
		return gin.H{"type": "thinking", "thinking": b.Text, "signature": ""}
	case infer.Called:
		return gin.H{"type": "tool_use", "id": b.CallID, "name": b.Name, "input": input(b.Text)}
	}
	return gin.H{"type": "text", "text": b.Text}
}

// input must be an object, so arguments that are broken or cut short go inside one.
func input(arguments string) any {
	switch arguments = strings.TrimSpace(arguments); {
	case arguments == "":
		return gin.H{}
	case arguments[0] == '{' && json.Valid([]byte(arguments)):
		return json.RawMessage(arguments)
	}
	return gin.H{"INVALID_JSON": arguments}
}

func blockDelta(b infer.Block) gin.H {
	switch b.Kind {
	case infer.Thought:
		return gin.H{"type": "thinking_delta", "thinking": b.Text}
	case infer.Called:
		return gin.H{"type": "input_json_delta", "partial_json": b.Text}
	}
	return gin.H{"type": "text_delta", "text": b.Text}
}
