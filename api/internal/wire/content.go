package wire

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// Content gathers a message's text and images. Adjacent texts are joined with line breaks.
type Content struct {
	// FromTool marks a tool's output. A part that the model cannot read then becomes a note to it, and does not fail the request.
	FromTool bool

	parts []sdk.Part
	texts []string
}

// ReadText takes a string, or an array of text parts in any dialect's spelling.
func ReadText(v Value) string {
	var c Content
	c.Read(v, nil)
	parts := c.Parts()
	if len(parts) == 0 {
		return ""
	}
	if len(parts) > 1 || parts[0].Image != nil {
		v.Fail("cannot hold an image")
	}
	return parts[0].Text
}

// AddText adds a line, unless it is empty.
func (c *Content) AddText(text string) {
	if text != "" {
		c.texts = append(c.texts, text)
	}
}

// Read adds a string or an array of parts. own reads a dialect's own kinds of part: unless it is nil, it gets each part
// first, and reports whether it has handled it.
func (c *Content) Read(v Value, own func(kind string, part Object) bool) {
	if v.IsString() {
		c.texts = append(c.texts, v.Text())
	} else if v.expect(v.IsList(), "a string or an array of parts") {
		v.Each(MaxParts, func(item Value) {
			part := item.Object()
			if kind := part.Get("type").Required().Text(); own == nil || !own(kind, part) {
				c.readPart(kind, part)
			}
		})
	}
}

func (c *Content) readPart(kind string, part Object) {
	switch kind {
	case "text", "input_text", "output_text", "reasoning_text", "summary_text":
		c.texts = append(c.texts, part.Get("text").Required().Text())
	case "refusal":
		c.texts = append(c.texts, part.Get("refusal").Text())
	case "image_url", "input_image", "image":
		var err error
		if c.FromTool {
			part.firstErr = &err
		}
		if image := readImage(kind, part); err == nil {
			c.parts = append(c.Parts(), sdk.Part{Image: image})
		} else {
			c.AddText(infer.ImageNote)
		}
	default:
		c.Unreadable(cmp.Or(unreadableKinds[kind], "Something that is not text"), part.Get("type"),
			"%.40q is not supported: Tacho takes text and images", kind)
	}
}

var unreadableKinds = map[string]string{
	"file": "A file", "input_file": "A file", "document": "A file",
	"audio": "Audio", "input_audio": "Audio", "audio_url": "Audio", "input_video": "A video", "video_url": "A video",
}

// Unreadable handles a part that no model can read. In a tool's output it adds a note that begins with what, such as
// "A file". Anywhere else it fails the request, as [Value.Unsupported] does.
func (c *Content) Unreadable(what string, v Value, format string, args ...any) {
	if c.FromTool {
		c.AddText("[" + what + " is left out here, as you cannot read it.]")
	} else {
		v.Unsupported(format, args...)
	}
}

// AddImage adds an image that is given as a data URL or in base64.
func (c *Content) AddImage(v Value) { c.parts = append(c.Parts(), sdk.Part{Image: decodeImage(v)}) }

func readImage(kind string, part Object) []byte {
	v := part.Get("image_url")
	if kind == "image" {
		v = part.Get("source").Required().Object().Get("data", "url")
	} else if !v.Required().IsString() {
		v = v.Object().Get("url")
	}
	return decodeImage(v)
}

// decodeImage takes a data URL, or base64 alone.
func decodeImage(v Value) []byte {
	encoded := strings.TrimSpace(v.Required().Text())
	if header, data, ok := strings.Cut(encoded, ","); ok && strings.HasPrefix(header, "data:") {
		encoded = data
	} else if strings.Contains(encoded, "://") {
		v.Unsupported("is a URL, and Tacho fetches none: send the image itself, as a data URL or in base64")
	}
	image, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		v.Fail("is not an image in base64: %v", err)
	} else if len(image) == 0 {
		v.Fail("is empty")
	}
	return image
}

// Parts returns what has been read.
func (c *Content) Parts() []sdk.Part {
	if text := strings.Join(c.texts, "\n"); text != "" {
		c.parts = append(c.parts, sdk.Part{Text: text})
	}
	c.texts = nil
	return c.parts
}

// TextMessage returns a message that has only text.
func TextMessage(role, text string) sdk.Message {
	c := Content{texts: []string{text}}
	return sdk.Message{Role: role, Content: c.Parts()}
}
