// Package grammar is constrained decoding: it says which tokens may come next in a reply that has a constraint, a
// thinking budget or banned strings. Start at [Guide.Next], and then at Matcher.derive.
//
// The packages schema, gbnf and nfa compile JSON Schema, GBNF and regular expressions to the expressions of package
// expr. The set of texts that those match is called the language. A [Matcher] takes their derivatives byte by byte, and
// caches them as the states of an automaton, which it runs over a trie of the vocabulary to make a token mask.
//
// States are derived lazily, when a reply first reaches them, so repetition counts are never unrolled. They are
// immutable, so a rejected draft has nothing to undo. A token is first sampled without the constraint, and a mask is
// made only if that token is not allowed.
//
// A grammar is also a source of draft tokens: see [Lookahead.Likely]. Drafting follows the reply with a matcher of its
// own, so it cannot use up the reply's limits on work and memory.
//
// In a tool call the grammar allows some malformed JSON, which core/parse repairs. Refusing a raw line break in a
// string, say, would make the model write something that it did not mean. So package schema must allow nothing that
// core/parse's input.literal reads in another way. TestRandomCallsAreValid checks the two together.
package grammar
