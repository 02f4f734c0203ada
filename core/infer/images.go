package infer

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// An agent sends a tool's result again with every later turn, so refusing an image in it would end the session for
// good. Such an image is replaced with a note instead.

// ImageNote stands for a tool's image that the model cannot be shown.
const ImageNote = "[An image is left out here, as you cannot view it.]"

// FromTool reports whether a message with that role may hold a tool's output. afterTool says that the previous message
// may hold some, or has calls. Clients put a tool's images and files in a user message after its result, since some
// APIs take only text in a result.
func FromTool(role string, afterTool bool) bool {
	return role == "tool" || afterTool && role != "assistant"
}

// NoteImages returns the chat with [ImageNote] in place of each image from a tool for which unfit is true. It returns c
// itself if there is none.
func NoteImages(c *sdk.Chat, unfit func(image []byte) bool) *sdk.Chat {
	noted, afterTool := c, false
	for i, m := range c.Messages {
		fromTool := FromTool(m.Role, afterTool)
		if afterTool = fromTool || len(m.Calls) > 0; !fromTool || !hasImage(m) {
			continue
		}
		var parts []sdk.Part
		changed := false
		for _, part := range m.Content {
			if part.Image != nil && unfit(part.Image) {
				part, changed = sdk.Part{Text: ImageNote}, true
			}
			if n := len(parts) - 1; n >= 0 && parts[n].Image == nil && part.Image == nil {
				parts[n].Text += "\n" + part.Text
			} else {
				parts = append(parts, part)
			}
		}
		if changed {
			if noted == c {
				noted = new(*c)
				noted.Messages = slices.Clone(c.Messages)
			}
			noted.Messages[i].Content = parts
		}
	}
	return noted
}

func hasImage(m sdk.Message) bool {
	return slices.ContainsFunc(m.Content, func(p sdk.Part) bool { return p.Image != nil })
}

func anyImage([]byte) bool { return true }

// fitImages replaces the tools' images with notes if the model takes no images, and then refuses any that remain.
func fitImages(c *sdk.Chat, model *pool.Model, instance *pool.Instance) (*sdk.Chat, error) {
	if instance.Info.Abilities.Images {
		return c, nil
	}
	if c = NoteImages(c, anyImage); slices.ContainsFunc(c.Messages, hasImage) {
		return nil, refusal(sdk.Unsupported, "messages", "model %q, on the %s engine, does not take images", model.Name, report.Own(model.Engine()))
	}
	return c, nil
}

// withoutRefusedImages returns the chat to try again after that error, or nil. Only the engine knows which images it
// can decode, and an upstream shows that it takes none only by refusing. So the tools' damaged images are replaced
// first, and on the next error all of them.
func withoutRefusedImages(ctx context.Context, c *sdk.Chat, err error, instance *pool.Instance) *sdk.Chat {
	e, typed := errors.AsType[*sdk.Error](err)
	if !typed || c == nil || !instance.Info.Abilities.Images {
		return nil
	}
	if e.Kind != sdk.Invalid && e.Kind != sdk.Unsupported && (e.Kind != sdk.Internal || !strings.Contains(e.Message, "image")) {
		return nil
	}
	bad := func(image []byte) bool {
		if !instance.Info.Abilities.Tokenizer {
			return !strings.HasPrefix(http.DetectContentType(image), "image/")
		}
		_, err := instance.Backend.(sdk.Tokenizer).Tokenize(ctx, sdk.Prompt{{Image: image}})
		return err != nil
	}
	for _, unfit := range []func([]byte) bool{bad, anyImage} {
		if noted := NoteImages(c, unfit); noted != c {
			return noted
		}
	}
	return nil
}
