package explain

import "slices"

// newPrompt is the prompt that is being explained.
type newPrompt struct {
	outline
	text []byte
	// last has the index of the last chunk with each hash.
	last map[uint32]int
	// hashed is the stretch of the text that was last hashed, as many earlier prompts ask for the same.
	hashed struct {
		from, to int
		hash     uint32
	}
}

func (s *newPrompt) hash(from, to int) uint32 {
	if h := &s.hashed; h.to == 0 || h.from != from || h.to != to {
		h.from, h.to, h.hash = from, to, hashOf(s.text[from:to])
	}
	return s.hashed.hash
}

func indexPrompt(o outline, text []byte) *newPrompt {
	s := &newPrompt{outline: o, text: text, last: make(map[uint32]int, len(o.chunks))}
	for i, c := range o.chunks[1:] {
		s.last[c.hash] = i + 1
	}
	return s
}

// overlap is what a prompt has in common with an earlier one, in bytes.
type overlap struct {
	*pastPrompt
	// prefix is the beginning that they share, which is that many chunks. later is what they share past it.
	prefix, leading, later int
}

func (s *newPrompt) prefixWith(e *pastPrompt) overlap {
	l := overlap{pastPrompt: e}
	for l.leading < min(len(s.chunks), len(e.chunks)) && s.chunks[l.leading] == e.chunks[l.leading] {
		l.prefix = int(e.chunks[l.leading].end)
		l.leading++
	}
	// The earlier prompt's last chunk ended only because that prompt did.
	if last := len(e.chunks) - 1; l.leading == last && last > 0 && e.size() <= len(s.text) &&
		s.hash(l.prefix, e.size()) == e.chunks[last].hash {
		l.prefix, l.leading = e.size(), last+1
	}
	return l
}

func (s *newPrompt) addLater(l overlap) overlap {
	for _, c := range l.chunks[l.leading:] {
		// What the prompt has only within the prefix has not moved.
		if i := s.last[c.hash]; int(s.chunks[i].end) > l.prefix {
			l.later += int(s.chunks[i].end - s.chunks[i-1].end)
		}
	}
	l.later = min(l.later, len(s.text)-l.prefix)
	return l
}

// tokensIn estimates the tokens in that many bytes of the earlier prompt.
func (l overlap) tokensIn(bytes int) int { return l.tokens * bytes / max(l.size(), 1) }

// maxBytesPerToken is more bytes than plain prose has to the token. Nothing but an image has fewer than one.
const maxBytesPerToken = 6

// cacheBlock is the most tokens that an engine which caches whole blocks is taken to round away.
const cacheBlock = 16

// leastTokens is what an engine that had the prefix would have reused, however the estimate errs.
func (l overlap) leastTokens() int {
	before, _ := slices.BinarySearch(l.images, l.prefix)
	least := max(l.prefix-before*imageBytes, 0) / maxBytesPerToken
	if before == len(l.images) {
		least = max(least, l.tokens-(l.size()-l.prefix))
	}
	// An error on one side of a cut is an error on the other, so the shorter side is its scale.
	return min(least, l.tokensIn(l.prefix)-l.tokensIn(min(l.prefix, l.size()-l.prefix))/2) - cacheBlock
}

// related tells an earlier form of the prompt from a stranger that has only the template in common.
func (s *newPrompt) related(l overlap) bool {
	if l.prefix == l.size() || l.prefix+l.later >= max(maxChunk, min(len(s.text), l.size())/2) {
		return true
	}
	for i, p := range s.parts[:min(len(s.parts), len(l.parts))] {
		if !p.setting {
			return p.hash == l.parts[i].hash
		}
	}
	return false
}

// firstDifference names where the prompt left the earlier one, or is empty if it only went on from it.
func (s *newPrompt) firstDifference(l overlap) string {
	// Templates write the opening of a reply, such as an empty thought, that is gone by the next turn.
	const opening = maxChunk + 64
	nearlyAll := l.leading > 0 && min(l.size(), len(s.text))-l.prefix <= opening
	if l.prefix == l.size() {
		return ""
	}
	for i, p := range s.parts[:min(len(s.parts), len(l.parts))] {
		if p.hash != l.parts[i].hash && (!p.setting || !nearlyAll) {
			return p.name
		}
	}
	if nearlyAll {
		return ""
	}
	return "chat_template"
}
