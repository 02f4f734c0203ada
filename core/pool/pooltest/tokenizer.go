package pooltest

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

// firstControl is the id that follows the bytes' ids.
const firstControl = 256

func (e *Engine) tokenize(prompt sdk.Prompt) []int32 {
	ids := []int32{}
	for _, part := range prompt {
		for _, b := range []byte(part.Text) {
			ids = append(ids, int32(b))
		}
		if ids = append(ids, part.Tokens...); part.Control != "" {
			ids = append(ids, e.token(part.Control).ID)
		} else if part.Image != nil {
			ids = append(ids, 0)
		}
	}
	return ids
}

// promptOf returns the text that counts as the request's prompt.
func promptOf(r *sdk.Request) sdk.Prompt {
	prompt := slices.Clone(r.Prompt)
	if r.Chat != nil {
		for _, message := range r.Chat.Messages {
			prompt = append(append(prompt, sdk.Part{Text: message.Role}), message.Content...)
		}
	}
	if r.Infill != nil {
		prompt = append(prompt, sdk.Part{Text: r.Infill.Prefix + r.Infill.Suffix})
	}
	return prompt
}

// token returns the one token that has this spelling.
func (e *Engine) token(spelling string) sdk.Token {
	control := e.Info.Vocab.Control
	if i := slices.Index(control, spelling); i >= 0 {
		return sdk.Token{ID: int32(firstControl + i), Control: true}
	} else if len(spelling) == 1 {
		return sdk.Token{ID: int32(spelling[0])}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Contains(e.pieces, spelling) {
		e.pieces = append(e.pieces, spelling)
	}
	return sdk.Token{ID: int32(firstControl + len(control) + slices.Index(e.pieces, spelling))}
}

func (e *Engine) detokenize(ids []int32) ([][]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	known := slices.Concat(e.Info.Vocab.Control, e.pieces)
	spellings := make([][]byte, len(ids))
	for i, id := range ids {
		switch {
		case id < 0 || int(id) >= firstControl+len(known):
			return nil, sdk.Errorf(sdk.Invalid, "there is no token %d", id)
		case id < firstControl:
			spellings[i] = []byte{byte(id)}
		default:
			spellings[i] = []byte(known[id-firstControl])
		}
	}
	return spellings, nil
}
