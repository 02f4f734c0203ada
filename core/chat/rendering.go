package chat

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/core/chat/internal/bounded"
	"github.com/tacho/tacho/sdk"
)

// rendering is the state of rendering one chat.
type rendering struct {
	*Template
	controls *ControlTokens
	// vars are those that the chat sets, apart from its messages.
	vars       map[string]jinja.Value
	tools      []jinja.Value
	noThinking bool
	images     [][]byte
	// openAt is the number of the chat's messages if no new reply follows them, and otherwise 0.
	openAt int
	// strings and bytes measure the input, for the budget.
	strings, bytes int
}

// mask prepares a client's string for the template. Every such string must pass through it.
func (r *rendering) mask(s string) string {
	// Deleting from a string joins what stood on either side, which could spell a token.
	s = r.controls.mask(s, slices.ContainsFunc(r.deleted, func(d string) bool { return strings.Contains(s, d) }))
	if r.buildsTags && (r.controls.isControl("<"+s+">") || r.controls.isControl("</"+s+">")) {
		_, size := utf8.DecodeLastRuneInString(s)
		s = s[:len(s)-size] + hide(s[len(s)-size:])
	}
	r.strings, r.bytes = r.strings+1, r.bytes+len(s)
	return s
}

// content returns a message's text, with each image as its number between two imageSentinels.
func (r *rendering) content(parts []sdk.Part) string {
	var text strings.Builder
	for _, part := range parts {
		if part.Image == nil {
			text.WriteString(r.mask(part.Text))
			continue
		}
		text.WriteString(imageSentinel + strconv.Itoa(len(r.images)) + imageSentinel)
		r.images = append(r.images, part.Image)
	}
	return text.String()
}

// text runs the template.
func (r *rendering) text(messages []message, generationPrompt bool) (string, error) {
	vars := variables(r.caps.values(messages), generationPrompt, r.controls.bos, r.controls.eos)
	maps.Copy(vars, r.vars)
	text, err := r.program.Render(vars, bounded.InputSize{Messages: len(messages), Strings: r.strings, Bytes: r.bytes})
	if err != nil {
		return "", invalid("messages", unmask(err.Error()))
	}
	return text, nil
}

// variables returns what transformers gives every template.
func variables(messages []jinja.Value, generationPrompt bool, bos, eos string) map[string]jinja.Value {
	return map[string]jinja.Value{
		"messages":              jinja.NewList(messages),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
		"add_generation_prompt": jinja.NewBool(generationPrompt),
		"bos_token":             jinja.NewString(bos),
		"eos_token":             jinja.NewString(eos),
	}
}

// prompt cuts rendered text at its images and control tokens.
func (r *rendering) prompt(text string) (sdk.Prompt, error) {
	var prompt sdk.Prompt
	printed := make([]int, len(r.images))
	for i, piece := range strings.Split(text, imageSentinel) {
		if i%2 == 0 {
			for _, part := range r.controls.Cut(piece) {
				part.Text = unmask(part.Text)
				prompt = append(prompt, part)
			}
			continue
		}
		image, err := strconv.Atoi(piece)
		if err != nil || image < 0 || image >= len(r.images) {
			return nil, invalid("messages", "the chat template cuts a message where an image stands")
		}
		printed[image]++
		prompt = append(prompt, sdk.Part{Image: r.images[image]})
	}
	for _, times := range printed {
		if times == 0 {
			return nil, invalid("messages", "the chat template leaves out a message that has an image")
		} else if times > 1 {
			return nil, invalid("messages", fmt.Sprintf("the chat template prints an image %d times", times))
		}
	}
	return r.controls.withBOS(prompt), nil
}
