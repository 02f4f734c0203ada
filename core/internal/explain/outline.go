package explain

import (
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/tacho/tacho/sdk"
)

// seed is secret and lasts for one process, so a hash says nothing of its text to anyone else.
var seed = maphash.MakeSeed()

// outline is all that is kept of a prompt.
type outline struct {
	// parts are the pieces of the request that a client can name, and chunks divide the text that the engine read.
	parts  []part
	chunks []chunk
	// images has the offset of each in the text.
	images []int
	// messages counts the parts, at the end, that are a chat's messages.
	messages int
}

type part struct {
	name string
	hash uint64
	// setting marks a part that is an option, such as reasoning_effort, and not content.
	setting bool
}

type chunk struct {
	hash uint32
	// end is the offset of the next chunk.
	end int32
}

func (o *outline) size() int { return int(o.chunks[len(o.chunks)-1].end) }

// newOutline returns a request's outline, and the text that its chunks divide.
func newOutline(r *sdk.Request, chat *sdk.Chat, paths []string) (outline, []byte) {
	var o outline
	o.add("lora", true, fmt.Append(nil, r.Adapters))
	// A prefix is of no use under other adapters, so they are a first chunk, of no length.
	o.chunks = []chunk{{hash: uint32(o.parts[0].hash)}}
	text := o.appendParts(nil, r.Prompt)
	if in := r.Infill; in != nil {
		for _, file := range in.Files {
			text = append(text, file.Text...)
		}
		text = append(text, in.Prefix+in.Line+"\x00"+in.Suffix...)
	}
	switch {
	case chat == nil:
		o.add("prompt", false, text)
	case r.Prompt == nil:
		text = o.addChat(chat, paths)
	default:
		rendered := o.images
		o.addChat(chat, paths)
		o.images = rendered
	}
	o.cut(text)
	return o, text
}

func (o *outline) add(name string, setting bool, content []byte) {
	o.parts = append(o.parts, part{name, maphash.Bytes(seed, content), setting})
}

// addChat returns the chat as text, which stands in for the prompt of an engine that renders it itself.
func (o *outline) addChat(chat *sdk.Chat, paths []string) (text []byte) {
	for _, tool := range chat.Tools {
		text = fmt.Appendf(text, "%s\x00%s\x00%s\x00", tool.Name, tool.Description, tool.Parameters)
	}
	o.add("tools", len(text) == 0, text)
	o.add("chat_template_kwargs", true, chat.Kwargs)
	o.add("reasoning_effort", true, []byte(chat.Effort))
	o.messages = len(chat.Messages)
	for i, m := range chat.Messages {
		start := len(text)
		text = o.appendParts(fmt.Appendf(text, "%s\x00%s\x00%s\x00", m.Role, m.Name, m.Reasoning), m.Content)
		for _, call := range m.Calls {
			text = fmt.Appendf(text, "\x00%s\x00%s", call.Name, call.Arguments)
		}
		text = append(text, 0)
		if i < len(paths) {
			o.add(paths[i], false, text[start:])
		} else {
			o.add("messages["+strconv.Itoa(i)+"]", false, text[start:])
		}
	}
	return text
}

// imageBytes is the text that an image counts as when tokens are estimated.
const imageBytes = 1024

func (o *outline) appendParts(text []byte, parts []sdk.Part) []byte {
	for _, p := range parts {
		text = append(append(text, p.Control...), p.Text...)
		for _, id := range p.Tokens {
			text = append(text, byte(id), byte(id>>8), byte(id>>16), 0)
		}
		if p.Image != nil {
			o.images = append(o.images, len(text))
			digest := maphash.Bytes(seed, p.Image)
			for i := range uint64(imageBytes / 16) {
				text = fmt.Appendf(text, "%016x", maphash.Comparable(seed, digest+i))
			}
		}
	}
	return text
}

const minChunk, maxChunk = 16, 256

// cut divides the text into chunks of about 48 bytes. A hash of the last eight bytes decides each end, so two texts
// that differ in one place have the same chunks again soon after it.
func (o *outline) cut(text []byte) {
	var window uint64
	start := 0
	for i, b := range text {
		window = window<<8 | uint64(b)
		if n := i + 1 - start; n >= minChunk && window*0x9e3779b97f4a7c15>>59 == 0 || n == maxChunk || i == len(text)-1 {
			o.chunks, start = append(o.chunks, chunk{hashOf(text[start : i+1]), int32(i + 1)}), i+1
		}
	}
}

func hashOf(text []byte) uint32 { return uint32(maphash.Bytes(seed, text)) }
