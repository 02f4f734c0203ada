package prefix

import (
	"crypto/sha256"
	"slices"
)

const (
	// MinTokens is the fewest tokens that are worth a snapshot.
	MinTokens = 32
	// RewrittenTokens is how many of a prompt's last tokens the next turn may lack, such as the start of a think block.
	RewrittenTokens = 4
)

// Tile is a run of image cells in a sequence, with the digest of its image.
type Tile struct {
	Start, End int
	Digest     [sha256.Size]byte
}

// Content is a sequence of tokens. Its tiles are in order, and may go on past the tokens.
type Content struct {
	Tokens []int32
	Tiles  []Tile
}

// Common is the length of the prefix that two sequences share. It never ends inside a tile.
func (c Content) Common(other Content) int {
	n := CommonTokens(c.Tokens, other.Tokens)
	for i, tile := range c.Tiles {
		if tile.Start < n && (tile.End > n || i >= len(other.Tiles) || tile != other.Tiles[i]) {
			return tile.Start
		}
	}
	return n
}

// Boundary is the last position at or before n that is not inside a tile.
func (c Content) Boundary(n int) int {
	for _, tile := range c.Tiles {
		if tile.Start < n && n < tile.End {
			return tile.Start
		}
	}
	return n
}

// CommonTokens is the length of the prefix that two lists share.
func CommonTokens(a, b []int32) int {
	n := min(len(a), len(b))
	for i := range n {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}

// Key is a hash of everything, beyond their content, that two sequences must have in common to share a snapshot.
type Key [sha256.Size]byte

// Prefix describes a sequence.
type Prefix struct {
	Key Key
	Content
	// Prompt is the length of the prompt that made it, or 0 if many conversations begin with it.
	Prompt int
}

// IsLaterTurnOf reports whether p belongs to a later turn of old's conversation.
func (p Prefix) IsLaterTurnOf(old Prefix) bool {
	return p.Key == old.Key && old.Prompt > 0 && p.Prompt > old.Prompt &&
		old.Common(p.Content) >= max(min(len(old.Tokens), old.Prompt-RewrittenTokens), MinTokens)
}

func (p Prefix) clone() Prefix {
	p.Tokens = slices.Clone(p.Tokens)
	p.Tiles = slices.DeleteFunc(slices.Clone(p.Tiles), func(t Tile) bool { return t.Start >= len(p.Tokens) })
	return p
}

// truncatable says whether a restored sequence can be truncated. If not, a snapshot serves only the prompts that
// continue it.
type truncatable bool

// usable is how many tokens of p a snapshot of held can supply.
func (c truncatable) usable(held, p Prefix) int {
	if held.Key != p.Key {
		return 0
	}
	if n := held.Common(p.Content); bool(c) || n == len(held.Tokens) {
		return n
	}
	return 0
}

// supersedes reports whether a snapshot of p makes one of old useless.
func (c truncatable) supersedes(p, old Prefix) bool {
	return c.usable(p, old) == len(old.Tokens) || p.IsLaterTurnOf(old)
}
