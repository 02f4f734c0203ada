package infer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// Infill asks for the text that goes between two others.
type Infill = sdk.Infill

const (
	// The window's sizes are llama-server's, at the batch size of 1,024 that its autocomplete presets use. The cursor's
	// line and two control tokens count towards the suffix.
	windowPrefix, windowSuffix = 768, 256
	// usualMiddle is the room that is kept for a reply with no limit.
	usualMiddle = 256
	// unknownContext is assumed for an engine that does not report its context length.
	unknownContext = 1 << 17
	// maxBytesPerToken bounds what is tokenized of a text that will be cut anyway.
	maxBytesPerToken = 16
	// runesPerToken sizes the text for an engine that has no tokenizer. Code has more, so the text should fit.
	runesPerToken = 2
)

// infillInput completes the engine's request with a prompt in the model's fill-in-the-middle tokens, cut to fit its context.
func (run *Run) infillInput(ctx context.Context, in *Infill, request sdk.Request, model *pool.Model, instance *pool.Instance) (input, error) {
	info := instance.Info
	switch abilities := info.Abilities; {
	case abilities.Infill:
		request.Infill = in
		return input{request: request}, nil
	case abilities.Embedder || abilities.Reranker:
		return input{}, wrongModel(model, instance, "fill in the middle")
	case !info.CanInfill():
		return input{}, refusal(sdk.Unsupported, "model",
			"model %q has no fill-in-the-middle tokens, so it cannot complete text before a suffix: use a code model, such as Qwen2.5-Coder", model.Name)
	}
	t := infillText{tokens: info.Vocab.Infill, unit: runesPerToken}
	if info.Abilities.Tokenizer && info.Abilities.TokenPrompts {
		t.tokenizer, t.unit = instance.Backend.(sdk.Tokenizer), 1
	}
	size := cmp.Or(info.Context, unknownContext)
	const controlTokens = 4
	room := max(size-min(request.MaxTokens.Or(usualMiddle), size/2)-controlTokens, 1)
	if err := t.read(ctx, in, room); err != nil {
		return input{}, err
	}
	if in.Window {
		start := max(len(t.prefix)-windowPrefix*t.unit, 0)
		if run.request.keepsWindow() && t.tokenizer != nil {
			start = run.service.windows.keep(model.Name, request.CacheScope, t.prefix, start)
		}
		t.prefix, t.suffix = t.prefix[start:], t.suffix[:min(len(t.suffix), max((windowSuffix-2)*t.unit-len(t.line), 0))]
	}
	t.fit(room * t.unit)
	request.Prompt = append(instance.ControlTokens.Raw(""), t.prompt()...)
	return input{request: request, truncated: t.truncated}, nil
}

// infillText is the text around a cursor, as token ids or, if the engine has no tokenizer, as runes.
type infillText struct {
	tokens    sdk.InfillTokens
	tokenizer sdk.Tokenizer
	// unit is how many elements count as a token.
	unit                 int
	prefix, line, suffix []int32
	// Each of files is a heading and a text. repo is the repository's name, which goes before them, and own is the
	// heading of the edited file, which goes after.
	files     [][2][]int32
	repo, own []int32
	// truncated says that some text was left out to fit the context.
	truncated bool
}

// read encodes as much as could fit in that many tokens.
func (t *infillText) read(ctx context.Context, in *Infill, room int) error {
	most := room * maxBytesPerToken
	near := most
	if in.Window {
		near = min(most, (windowPrefix+windowSlack)*maxBytesPerToken)
	}
	// The names and the heading are llama-server's.
	texts := []string{lastText(in.Prefix, near), lastText(in.Line, most), firstText(in.Suffix, near), "", ""}
	if t.tokens.Repo != "" && in.Window {
		texts[3] = "myproject\n"
	}
	if t.tokens.File != "" && (in.Window || len(in.Files) > 0) {
		texts[4] = "filename\n"
	}
	for _, file := range slices.Backward(in.Files) {
		heading := "\n\n--- snippet ---\n\n"
		if t.tokens.File != "" {
			heading = file.Name + "\n"
		}
		if most -= len(heading) + len(file.Text); most < 0 {
			t.truncated = true
			break
		}
		texts = append(texts, heading, file.Text)
	}
	all, err := encodeApart(ctx, t.tokenizer, t.tokens.Prefix, texts)
	if err != nil {
		return err
	}
	t.prefix, t.line, t.suffix, t.repo, t.own = all[0], all[1], all[2], all[3], all[4]
	for file := range slices.Chunk(all[5:], 2) {
		t.files = append(t.files, [2][]int32(file))
	}
	slices.Reverse(t.files)
	return nil
}

// lastText keeps the last size bytes, and up to an eighth more, so that the start seldom moves as the text grows.
func lastText(text string, size int) string {
	step := max(size/8, 1)
	return strings.ToValidUTF8(text[max(len(text)-size, 0)/step*step:], "")
}

func firstText(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}

// fit cuts the text to the room. The other files go first, the oldest first, and then what is farthest from the cursor.
func (t *infillText) fit(room int) {
	t.prefix = slices.Concat(t.prefix, t.line)
	if excess := len(t.prefix) + len(t.suffix) - room; excess > 0 {
		kept := min(len(t.suffix), max(room/4, room-len(t.prefix)))
		excess -= len(t.suffix) - kept
		// Cutting in steps leaves the prompt's start, and so the cache, as it is for many keystrokes.
		step := max(room/8, 1)
		t.prefix, t.suffix, t.truncated = t.prefix[min((excess+step-1)/step*step, len(t.prefix)):], t.suffix[:kept], true
		t.files, t.repo, t.own = nil, nil, nil
		return
	}
	if room -= len(t.prefix) + len(t.suffix) + len(t.repo) + len(t.own) + 2*t.unit; room < 0 {
		t.repo, t.own = nil, nil
	}
	for i, file := range slices.Backward(t.files) {
		if room -= len(file[0]) + len(file[1]) + t.unit; room < 0 {
			t.files, t.truncated = t.files[i+1:], true
			return
		}
	}
}

func (t *infillText) prompt() (prompt sdk.Prompt) {
	add := func(control string, text []int32) {
		if control != "" {
			prompt = append(prompt, sdk.Part{Control: control})
		}
		if len(text) > 0 && t.tokenizer != nil {
			prompt = append(prompt, sdk.Part{Tokens: text})
		} else if len(text) > 0 {
			prompt = append(prompt, sdk.Part{Text: string(text)})
		}
	}
	m := t.tokens
	if len(t.repo) > 0 {
		add(m.Repo, t.repo)
	}
	for _, file := range t.files {
		add(m.File, slices.Concat(file[0], file[1]))
	}
	if len(t.own) > 0 {
		add(m.File, t.own)
	}
	if m.SuffixFirst {
		add(m.Suffix, t.suffix)
	}
	if add(m.Prefix, t.prefix); !m.SuffixFirst {
		add(m.Suffix, t.suffix)
	}
	add(m.Middle, nil)
	return prompt
}
