package responses

import (
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

func readContent(v wire.Value, fromTool bool) []sdk.Part {
	content := wire.Content{FromTool: fromTool}
	addContent(&content, v)
	return content.Parts()
}

// readAgentMessage takes what one of Codex's agents says to another.
func readAgentMessage(item wire.Object) []sdk.Part {
	content := wire.Content{FromTool: true}
	if author := item.Get("author").Text(); author != "" {
		content.AddText("[Message from the agent " + author + "]")
	}
	addContent(&content, item.Get("content").Required())
	return content.Parts()
}

func addContent(content *wire.Content, v wire.Value) {
	content.Read(v, func(kind string, part wire.Object) bool {
		if kind != "encrypted_content" {
			return false
		}
		// Only OpenAI's servers encrypt this text, and their tokens have this prefix. Text from a local model is still plain.
		if text := part.Get(kind).Text(); strings.HasPrefix(text, "gAAAAA") {
			content.Unreadable("An encrypted text", part.Get(kind), "can be read only by the provider that encrypted it")
		} else {
			content.AddText(text)
		}
		return true
	})
}
