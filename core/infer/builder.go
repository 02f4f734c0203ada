package infer

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// replyBuilder turns an engine's deltas into a choice's blocks, and emits an event for each addition.
type replyBuilder struct {
	// parser is nil for a raw prompt, and for an engine that parses its replies itself.
	parser *parse.Parser
	emit   func(Text)
	// ended, if set, is called once the reply is whole.
	ended func()

	// written is the reply as the model wrote it, with its markers for reasoning and calls.
	written []byte
	decoder textDecoder
	// repairer fixes malformed JSON in the arguments of the latest call, if the engine parsed that call itself.
	repairer *parse.Parser
	// The last block's text is kept in text until allBlocks is called.
	blocks []Block
	text   strings.Builder
	// pending holds tokens until it is known which block they are part of.
	pending []Token
	calls   int
	// fed counts the tokens given to the parser. reasoningEnd is that count at the last token of the reasoning.
	fed, reasoningEnd int
}

func (b *replyBuilder) addDelta(delta sdk.Delta) {
	tokens, rest := splitTokens(delta)
	if b.parser == nil {
		b.addParsedDelta(delta, tokens, rest)
		return
	}
	b.written = append(b.written, delta.Bytes...)
	for _, token := range tokens {
		b.pending = append(b.pending, token)
		if b.fed++; !token.Control || b.parser.Wants(string(token.Bytes)) {
			b.feed(token.Bytes)
		}
	}
	if len(rest) > 0 {
		b.fed = max(b.fed, delta.Usage.Completion)
		b.feed(rest)
	}
}

func (b *replyBuilder) addParsedDelta(delta sdk.Delta, tokens []Token, rest []byte) {
	var shown []byte
	for _, token := range tokens {
		if !token.Control {
			shown = append(shown, token.Bytes...)
		}
	}
	text := b.decoder.decode(append(shown, rest...))
	b.pending = append(b.pending, tokens...)
	if delta.Reasoning+text != "" {
		b.endRepair(false)
	}
	b.add(parse.Piece{Reasoning: delta.Reasoning})
	b.add(parse.Piece{Text: text})
	for _, call := range delta.Calls {
		b.repair(call)
	}
	b.flushTokens()
}

func (b *replyBuilder) repair(call sdk.CallDelta) {
	if call.Name != "" {
		b.endRepair(false)
		b.repairer = parse.NewRepairer()
	}
	if b.repairer == nil {
		return
	}
	pieces := b.repairer.Feed(call.Arguments)
	call.Arguments = ""
	for _, piece := range pieces {
		call.Arguments += piece.Call.Arguments
	}
	b.add(parse.Piece{Call: call})
}

func (b *replyBuilder) endRepair(cut bool) {
	if b.repairer != nil {
		for _, piece := range b.repairer.End(cut) {
			b.add(piece)
		}
		b.repairer = nil
	}
}

func (b *replyBuilder) feed(data []byte) {
	wasThinking := b.parser.Thinking()
	for _, piece := range b.parser.Feed(b.decoder.decode(data)) {
		b.add(piece)
	}
	if wasThinking || b.parser.Thinking() {
		b.reasoningEnd = b.fed
	}
}

// reasoningTokens returns how many of a reply's completion tokens were reasoning, markers included.
func (b *replyBuilder) reasoningTokens(completion int) int {
	if b.parser.Thinking() {
		return completion
	}
	return min(b.reasoningEnd, completion)
}

// end flushes what the parser has held back. An empty reply gets one empty block of text.
func (b *replyBuilder) end(finish sdk.Finish) Finish {
	cut := finish.Reason != sdk.FinishEOS
	if b.endRepair(cut); b.parser != nil {
		for _, piece := range b.parser.End(cut) {
			b.add(piece)
		}
	}
	if !cut {
		b.completeCall()
	}
	if b.flushTokens(); len(b.blocks) == 0 {
		b.write(TextBlock, "")
	}
	if b.ended != nil {
		b.ended()
	}
	return Finish{Finish: finish, Calls: b.calls > 0 && finish.Reason != sdk.FinishLength && !slices.ContainsFunc(b.allBlocks(), Block.Broken)}
}

func (b *replyBuilder) add(piece parse.Piece) {
	switch call := piece.Call; {
	case piece.Reasoning != "":
		b.write(ReasoningBlock, piece.Reasoning)
	case piece.Text != "":
		b.write(TextBlock, piece.Text)
	case call.Name != "":
		if b.calls++; call.ID == "" {
			call.ID = "call_" + strings.ToLower(rand.Text())
		}
		b.begin(Block{Kind: CallBlock, CallID: call.ID, Name: call.Name})
		b.extend(call.Arguments, true)
	case call.Arguments != "" && b.in(CallBlock):
		b.extend(call.Arguments, false)
	}
}

func (b *replyBuilder) in(kind Kind) bool {
	return len(b.blocks) > 0 && b.blocks[len(b.blocks)-1].Kind == kind
}

func (b *replyBuilder) write(kind Kind, text string) {
	begins := !b.in(kind)
	if begins {
		b.begin(Block{Kind: kind})
	}
	b.extend(text, begins)
}

func (b *replyBuilder) begin(block Block) {
	b.completeCall()
	b.blocks = append(b.allBlocks(), block)
	b.text.Reset()
}

func (b *replyBuilder) extend(text string, begins bool) {
	last := &b.blocks[len(b.blocks)-1]
	b.text.WriteString(text)
	addition := Text{Block: *last, Begins: begins}
	addition.Text, addition.Tokens = text, b.pending
	if begins && len(b.blocks) > 1 {
		addition.Previous = new(b.blocks[len(b.blocks)-2])
	}
	last.Tokens, b.pending = append(last.Tokens, b.pending...), nil
	b.emit(addition)
}

// completeCall gives a call with no arguments an empty object, since clients parse them as JSON.
func (b *replyBuilder) completeCall() {
	if b.in(CallBlock) && strings.TrimSpace(b.text.String()) == "" {
		b.extend("{}", false)
	}
}

// flushTokens adds the pending tokens, which produced no text, to the latest block.
func (b *replyBuilder) flushTokens() {
	switch {
	case len(b.pending) == 0:
	case len(b.blocks) == 0:
		b.write(TextBlock, "")
	default:
		b.extend("", false)
	}
}

func (b *replyBuilder) allBlocks() []Block {
	if len(b.blocks) > 0 {
		b.blocks[len(b.blocks)-1].Text = b.text.String()
	}
	return b.blocks
}

// message is the reply as a client sends it back.
func (b *replyBuilder) message() sdk.Message {
	all := Choice{Blocks: b.allBlocks()}
	m := sdk.Message{Role: "assistant", Reasoning: all.Join(ReasoningBlock), Content: []sdk.Part{{Text: all.Join(TextBlock)}}}
	for _, block := range all.Blocks {
		if block.Kind == CallBlock {
			m.Calls = append(m.Calls, sdk.Call{Name: block.Name, Arguments: block.Text})
		}
	}
	return m
}
