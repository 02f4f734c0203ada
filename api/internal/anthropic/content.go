package anthropic

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

// readResult reads a tool's result. It writes is_error as text, since chat templates have no such field.
func readResult(result wire.Object) []sdk.Part {
	content := wire.Content{FromTool: true}
	if result.Get("is_error").Bool() {
		content.AddText("Error:")
	}
	content.Read(result.Get("content"), func(kind string, block wire.Object) bool { return readAttachment(&content, kind, block) })
	return content.Parts()
}

// readAttachment reports whether a block is of a kind that only this API has and that reduces to text and images.
// If so, it adds the block to the content.
func readAttachment(content *wire.Content, kind string, block wire.Object) bool {
	switch kind {
	case "tool_reference":
		// Deferred tools are in the prompt with the others.
		content.AddText("The tool " + block.Get("tool_name").Required().Text() + " is available.")
	case "compaction":
		content.AddText(block.Get("content").Text())
	case "search_result":
		content.AddText(block.Get("title").Text())
		content.AddText(block.Get("source").Text())
		content.Read(block.Get("content"), nil)
	case "document":
		content.AddText(block.Get("title").Text())
		content.AddText(block.Get("context").Text())
		switch source := block.Get("source").Required().Object(); source.Get("type").Text() {
		case "text":
			content.AddText(source.Get("data").Required().Text())
		case "content":
			content.Read(source.Get("content").Required(), nil)
		default:
			content.Unreadable("A PDF or another file", block.Get("source"),
				"is a PDF or a file, which Tacho does not read: send its text, or its pages as images")
		}
	default:
		return false
	}
	return true
}
