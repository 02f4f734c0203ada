package server

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// markSpelling is how vocabularies spell their control tokens: <|im_end|>, </s>, [INST].
var markSpelling = regexp.MustCompile(`<[^<>\s]{1,60}>|\[[^\[\]\s]{1,60}\]`)

// withControlTokensEscaped returns the chat with a zero-width space inside each spelling of a control token. llama-server
// tokenizes a chat after its template, so such a spelling would end the turn, and let the text speak as another role.
func (s *Server) withControlTokensEscaped(ctx context.Context, id *identity, chat *sdk.Chat) (*sdk.Chat, error) {
	marks := map[string]bool{}
	editTexts(chat, func(text string) string {
		for _, mark := range markSpelling.FindAllString(text, -1) {
			marks[mark] = true
		}
		return text
	})
	if len(marks) == 0 {
		return chat, nil
	}
	controls, err := s.controlsAmong(ctx, id, marks)
	if err != nil || len(controls) == 0 {
		return chat, err
	}
	var pairs []string
	for _, control := range controls {
		pairs = append(pairs, control, control[:1]+"\u200b"+control[1:])
	}
	return editTexts(chat, strings.NewReplacer(pairs...).Replace), nil
}

// controlsAmong returns the marks that are control tokens: those that the upstream makes one token of only with
// parse_special.
func (s *Server) controlsAmong(ctx context.Context, id *identity, marks map[string]bool) ([]string, error) {
	var text strings.Builder
	for mark := range marks {
		text.WriteString(mark + "\n")
	}
	tokens := func(text string, special bool) (found []string, err error) {
		body := object{"model": id.model, "content": text, "parse_special": special, "with_pieces": true}
		reply, err := s.fetch(ctx, s.Address.root+"/tokenize", body, 1<<20+64*len(text))
		// A gateway may pass on only OpenAI's routes.
		if missing(err) {
			return nil, nil
		}
		for _, token := range reply.Get("tokens").ForEach {
			if piece := token.Get("piece").Str; marks[piece] {
				found = append(found, piece)
			}
		}
		return found, err
	}
	whole, err := tokens(text.String(), true)
	if err != nil || len(whole) == 0 {
		return nil, err
	}
	ordinary, err := tokens(strings.Join(whole, "\n"), false)
	return slices.DeleteFunc(whole, func(mark string) bool { return slices.Contains(ordinary, mark) }), err
}

// editTexts returns a copy of the chat, with each text that a client wrote edited.
func editTexts(chat *sdk.Chat, edit func(string) string) *sdk.Chat {
	edited := *chat
	edited.Messages, edited.Tools = slices.Clone(chat.Messages), slices.Clone(chat.Tools)
	for i := range edited.Tools {
		t := &edited.Tools[i]
		t.Description, t.Parameters = edit(t.Description), []byte(edit(string(t.Parameters)))
	}
	for i := range edited.Messages {
		m := &edited.Messages[i]
		m.Name, m.Reasoning, m.Content, m.Calls = edit(m.Name), edit(m.Reasoning), slices.Clone(m.Content), slices.Clone(m.Calls)
		for j := range m.Content {
			m.Content[j].Text = edit(m.Content[j].Text)
		}
		for j := range m.Calls {
			m.Calls[j].Arguments = edit(m.Calls[j].Arguments)
		}
	}
	return &edited
}
