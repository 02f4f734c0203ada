package route

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/tacho/tacho/sdk"
)

// Prefix identifies a prefix of a request, and has its approximate size in bytes.
type Prefix struct {
	hash uint64
	size int
}

const (
	minBlock = 64
	// imageSize stands for an image's tokens, which have little to do with its bytes.
	imageSize = 2048
)

var seed = maphash.MakeSeed()

// Prefixes returns ever longer prefixes of a request, the last being all of it. Requests in different cache
// scopes share none.
func Prefixes(r *sdk.Request) []Prefix {
	c := chain{next: minBlock}
	c.hash.SetSeed(seed)
	maphash.WriteComparable(&c.hash, maphash.String(seed, r.CacheScope))
	if r.Chat == nil {
		c.parts(r.Prompt)
		if in := r.Infill; in != nil {
			for _, file := range in.Files {
				c.texts(file.Text)
			}
			c.texts(in.Prefix, in.Line, in.Suffix)
		}
		c.cut()
		return c.prefixes
	}
	for _, tool := range r.Chat.Tools {
		c.texts(tool.Name, tool.Description, string(tool.Parameters))
	}
	for _, m := range r.Chat.Messages {
		c.texts(m.Role)
		c.parts(m.Content)
		for _, call := range m.Calls {
			c.texts(call.Name, call.Arguments)
		}
		c.cut()
	}
	return c.prefixes
}

// chain hashes a request. It cuts a prefix after each message, and within text at growing intervals, so that a long
// prompt has few prefixes.
type chain struct {
	hash       maphash.Hash
	size, next int
	prefixes   []Prefix
}

func (c *chain) parts(parts []sdk.Part) {
	for _, part := range parts {
		ids, _ := binary.Append(nil, binary.LittleEndian, part.Tokens)
		c.texts(part.Text, part.Control, string(ids))
		if part.Image != nil {
			_, _ = c.hash.Write(part.Image)
			c.size += imageSize
			c.cut()
		}
	}
}

func (c *chain) texts(texts ...string) {
	for _, text := range texts {
		for text != "" {
			n := min(len(text), c.next-c.size)
			_, _ = c.hash.WriteString(text[:n])
			if text, c.size = text[n:], c.size+n; c.size == c.next {
				c.cut()
			}
		}
	}
}

func (c *chain) cut() {
	if n := len(c.prefixes); n == 0 || c.prefixes[n-1].size < c.size {
		c.prefixes = append(c.prefixes, Prefix{c.hash.Sum64(), c.size})
	}
	c.next = c.size + max(minBlock, c.size/16)
}
