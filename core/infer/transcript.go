package infer

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// transcript turns an engine's deltas into a choice's blocks, and tells of each addition.
type transcript struct {
	// parser is nil for a raw prompt, and for an engine that takes its replies apart itself.
	parser *parse.Parser
	tell   func(Text)
	// ended, if set, is called once the reply is whole.
	ended func()

	// written is the reply as the parser got it, with every mark.
	written []byte
	decoder textDecoder
	// mender has the arguments of the latest call, if the engine found that itself.
	mender *parse.Parser
	// blocks lacks the text of the last, which is in text.
	blocks []Block
	text   strings.Builder
	// unplaced holds tokens until it is known which block they are part of.
	unplaced []Token
	calls    int
	// fed counts the tokens given to the parser, and thought those up to the last one of the reasoning.
	fed, thought int
}

func (t *transcript) read(delta sdk.Delta) {
	tokens, rest := splitTokens(delta)
	if t.parser == nil {
		t.readParsed(delta, tokens, rest)
		return
	}
	t.written = append(t.written, delta.Bytes...)
	for _, token := range tokens {
		t.unplaced = append(t.unplaced, token)
		if t.fed++; !token.Control || t.parser.Wants(string(token.Bytes)) {
			t.feed(token.Bytes)
		}
	}
	if len(rest) > 0 {
		t.fed = max(t.fed, delta.Usage.Completion)
		t.feed(rest)
	}
}

func (t *transcript) readParsed(delta sdk.Delta, tokens []Token, rest []byte) {
	var shown []byte
	for _, token := range tokens {
		if !token.Control {
			shown = append(shown, token.Bytes...)
		}
	}
	text := t.decoder.decode(append(shown, rest...))
	t.unplaced = append(t.unplaced, tokens...)
	if delta.Reasoning+text != "" {
		t.endMending(false)
	}
	t.add(parse.Piece{Reasoning: delta.Reasoning})
	t.add(parse.Piece{Text: text})
	for _, call := range delta.Calls {
		t.mend(call)
	}
	t.placeTokens()
}

func (t *transcript) mend(call sdk.CallDelta) {
	if call.Name != "" {
		t.endMending(false)
		t.mender = parse.NewMender()
	}
	if t.mender == nil {
		return
	}
	pieces := t.mender.Feed(call.Arguments)
	call.Arguments = ""
	for _, piece := range pieces {
		call.Arguments += piece.Call.Arguments
	}
	t.add(parse.Piece{Call: call})
}

func (t *transcript) endMending(cut bool) {
	if t.mender != nil {
		for _, piece := range t.mender.End(cut) {
			t.add(piece)
		}
		t.mender = nil
	}
}

func (t *transcript) feed(data []byte) {
	wasThinking := t.parser.Thinking()
	for _, piece := range t.parser.Feed(t.decoder.decode(data)) {
		t.add(piece)
	}
	if wasThinking || t.parser.Thinking() {
		t.thought = t.fed
	}
}

// reasoningTokens counts the part of a reply of that length which was thinking, marks included.
func (t *transcript) reasoningTokens(completion int) int {
	if t.parser.Thinking() {
		return completion
	}
	return min(t.thought, completion)
}

// end gives up what was held back. An empty reply gets one block, of no text.
func (t *transcript) end(finish sdk.Finish) Finish {
	cut := finish.Reason != sdk.FinishEOS
	if t.endMending(cut); t.parser != nil {
		for _, piece := range t.parser.End(cut) {
			t.add(piece)
		}
	}
	if !cut {
		t.completeCall()
	}
	if t.placeTokens(); len(t.blocks) == 0 {
		t.write(Said, "")
	}
	if t.ended != nil {
		t.ended()
	}
	return Finish{Finish: finish, Calls: t.calls > 0 && finish.Reason != sdk.FinishLength && !slices.ContainsFunc(t.whole(), Block.Broken)}
}

func (t *transcript) add(piece parse.Piece) {
	switch call := piece.Call; {
	case piece.Reasoning != "":
		t.write(Thought, piece.Reasoning)
	case piece.Text != "":
		t.write(Said, piece.Text)
	case call.Name != "":
		if t.calls++; call.ID == "" {
			call.ID = "call_" + strings.ToLower(rand.Text())
		}
		t.begin(Block{Kind: Called, CallID: call.ID, Name: call.Name})
		t.extend(call.Arguments, true)
	case call.Arguments != "" && t.in(Called):
		t.extend(call.Arguments, false)
	}
}

func (t *transcript) in(kind Kind) bool {
	return len(t.blocks) > 0 && t.blocks[len(t.blocks)-1].Kind == kind
}

func (t *transcript) write(kind Kind, text string) {
	begins := !t.in(kind)
	if begins {
		t.begin(Block{Kind: kind})
	}
	t.extend(text, begins)
}

func (t *transcript) begin(b Block) {
	t.completeCall()
	t.blocks = append(t.whole(), b)
	t.text.Reset()
}

func (t *transcript) extend(text string, begins bool) {
	last := &t.blocks[len(t.blocks)-1]
	t.text.WriteString(text)
	addition := Text{Block: *last, Begins: begins}
	addition.Text, addition.Tokens = text, t.unplaced
	if begins && len(t.blocks) > 1 {
		addition.Previous = new(t.blocks[len(t.blocks)-2])
	}
	last.Tokens, t.unplaced = append(last.Tokens, t.unplaced...), nil
	t.tell(addition)
}

// completeCall gives a call with no arguments the JSON that clients will parse.
func (t *transcript) completeCall() {
	if t.in(Called) && strings.TrimSpace(t.text.String()) == "" {
		t.extend("{}", false)
	}
}

// placeTokens puts tokens that brought no text in the latest block.
func (t *transcript) placeTokens() {
	switch {
	case len(t.unplaced) == 0:
	case len(t.blocks) == 0:
		t.write(Said, "")
	default:
		t.extend("", false)
	}
}

func (t *transcript) whole() []Block {
	if len(t.blocks) > 0 {
		t.blocks[len(t.blocks)-1].Text = t.text.String()
	}
	return t.blocks
}

// message is the reply as a client sends it back.
func (t *transcript) message() sdk.Message {
	all := Choice{Blocks: t.whole()}
	m := sdk.Message{Role: "assistant", Reasoning: all.Join(Thought), Content: []sdk.Part{{Text: all.Join(Said)}}}
	for _, b := range all.Blocks {
		if b.Kind == Called {
			m.Calls = append(m.Calls, sdk.Call{Name: b.Name, Arguments: b.Text})
		}
	}
	return m
}
