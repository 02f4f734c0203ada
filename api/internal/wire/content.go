package wire

import (
	"encoding/base64"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Content gathers a message's text and images. Texts that are neighbours are joined with line breaks.
type Content struct {
	parts []sdk.Part
	texts []string
}

// ReadContent takes a string, or an array of text and image parts in any dialect's spelling.
func ReadContent(v Value) []sdk.Part {
	var c Content
	c.Read(v, nil)
	return c.Parts()
}

// ReadText is ReadContent where an image cannot be.
func ReadText(v Value) string {
	parts := ReadContent(v)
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

// Read adds to the content. own, which may be nil, is offered each part first and reports whether it took it.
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
	case "image_url", "input_image":
		url := part.Get("image_url").Required()
		if !url.IsString() {
			url = url.Object().Get("url")
		}
		c.addImage(url)
	case "image":
		c.addImage(part.Get("source").Required().Object().Get("data", "url"))
	default:
		part.Get("type").Unsupported("%.40q is not supported: Tacho takes text and images", kind)
	}
}

// addImage takes a data URL, or base64 alone.
func (c *Content) addImage(v Value) {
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
	c.parts = append(c.Parts(), sdk.Part{Image: image})
}

// Parts returns what has been read.
func (c *Content) Parts() []sdk.Part {
	if text := strings.Join(c.texts, "\n"); text != "" {
		c.parts = append(c.parts, sdk.Part{Text: text})
	}
	c.texts = nil
	return c.parts
}

// Say is a message of text alone.
func Say(role, text string) sdk.Message {
	c := Content{texts: []string{text}}
	return sdk.Message{Role: role, Content: c.Parts()}
}
