package server

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// noID stands for the id of a token that the upstream only spelled.
const noID = -1

// scored is a sampled token with its likeliest alternatives.
type scored struct {
	sdk.Candidate
	top []sdk.Candidate
}

// readLogprobs takes chat's list of entries, Ollama's, or the parallel arrays of a text completion.
func readLogprobs(logprobs gjson.Result) (tokens []scored) {
	entries := logprobs
	if !entries.IsArray() {
		entries = logprobs.Get("content")
	}
	if entries.IsArray() {
		for _, entry := range entries.Array() {
			token := scored{Candidate: readCandidate(entry)}
			for _, alternative := range entry.Get("top_logprobs").Array() {
				token.top = append(token.top, readCandidate(alternative))
			}
			tokens = append(tokens, token)
		}
		return tokens
	}
	spellings, values, tops := logprobs.Get("tokens").Array(), logprobs.Get("token_logprobs").Array(), logprobs.Get("top_logprobs").Array()
	for i := range min(len(spellings), len(values)) {
		token := scored{Candidate: sdk.Candidate{ID: noID, Bytes: []byte(spellings[i].Str), Logprob: values[i].Num}}
		if i < len(tops) && tops[i].IsObject() {
			for spelling, value := range tops[i].ForEach {
				token.top = append(token.top, sdk.Candidate{ID: noID, Bytes: []byte(spelling.Str), Logprob: value.Num})
			}
			slices.SortStableFunc(token.top, func(a, b sdk.Candidate) int { return cmp.Compare(b.Logprob, a.Logprob) })
		}
		tokens = append(tokens, token)
	}
	return tokens
}

func readCandidate(entry gjson.Result) sdk.Candidate {
	c := sdk.Candidate{ID: int32(count(entry, "id", "token_id").Or(noID)), Logprob: entry.Get("logprob").Num}
	for _, b := range entry.Get("bytes").Array() {
		c.Bytes = append(c.Bytes, byte(b.Int()))
	}
	if c.Bytes == nil {
		c.Bytes = []byte(entry.Get("token").Str)
	}
	return c
}

// aligner matches tokens to the text. A server sends a token early when it holds its text back for a stop string or for
// the rest of a character. Some tokens, such as the markers around reasoning, never become text.
type aligner struct {
	top   int
	early []scored
}

// maxEarly is how many tokens may wait for their text. Older ones are taken to have none.
const maxEarly = 4096

func (a *aligner) align(text []byte, arrived []scored) (tokens []sdk.Token) {
	if len(text) == 0 {
		a.early = append(a.early, arrived...)
		a.early = a.early[max(len(a.early)-maxEarly, 0):]
		return nil
	}
	for len(a.early) > 0 && !bytes.HasPrefix(text, a.early[0].Bytes) {
		a.early = a.early[1:]
	}
	for _, t := range append(a.early, arrived...) {
		n := min(len(t.Bytes), len(text))
		tokens = append(tokens, sdk.Token{ID: t.ID, Len: n, Control: n == 0, Logprob: t.Logprob, Top: t.top[:min(a.top, len(t.top))]})
		text = text[n:]
	}
	if a.early = nil; len(tokens) > 0 {
		tokens[len(tokens)-1].Len += len(text)
	}
	return tokens
}
