package wire

import (
	"strings"

	"github.com/tacho/tacho/core/infer"
)

// Logprob is a token's entry in OpenAI's form, with llama-server's id.
type Logprob struct {
	ID      *int32  `json:"id,omitempty"`
	Token   string  `json:"token"`
	Bytes   []int   `json:"bytes"`
	Logprob float64 `json:"logprob"`
}

// TokenLogprob is a sampled token, with the likeliest alternatives to it.
type TokenLogprob struct {
	Logprob
	Top []Logprob `json:"top_logprobs"`
}

// Logprobs describes the tokens of a text, without its control tokens. It never returns nil.
func Logprobs(tokens []infer.Token) []TokenLogprob {
	entries := []TokenLogprob{}
	for _, t := range tokens {
		if !t.Control {
			entries = append(entries, NewTokenLogprob(t))
		}
	}
	return entries
}

// NewTokenLogprob describes one token.
func NewTokenLogprob(t infer.Token) TokenLogprob {
	entry := TokenLogprob{newLogprob(t.ID, t.Bytes, t.Logprob), []Logprob{}}
	for _, c := range t.Top {
		entry.Top = append(entry.Top, newLogprob(c.ID, c.Bytes, c.Logprob))
	}
	return entry
}

func newLogprob(id int32, spelling []byte, logprob float64) Logprob {
	// OpenAI's stand-in for minus infinity, which JSON lacks.
	const least = -9999.0
	if !(logprob > least) {
		logprob = least
	}
	entry := Logprob{Token: strings.ToValidUTF8(string(spelling), "\uFFFD"), Bytes: ByteList(spelling), Logprob: min(logprob, 0)}
	if id >= 0 {
		entry.ID = &id
	}
	return entry
}

// ByteList makes bytes a JSON array of numbers, where encoding/json would write base64.
func ByteList(data []byte) []int {
	list := make([]int, len(data))
	for i, b := range data {
		list[i] = int(b)
	}
	return list
}
