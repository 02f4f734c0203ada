package explain

import "slices"

// newPrompt is the prompt that is being explained.
type newPrompt struct {
	outline
	text []byte
	// last has the index of the last chunk with each hash.
	last map[uint32]int
	// hashed caches the last range of the text that was hashed, since many earlier prompts need the same one.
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
	// prefix is the length of their common beginning, and leading is the number of its chunks. later is the length of
	// what they share after it.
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
		// A chunk that occurs only within the common prefix has not moved.
		if i := s.last[c.hash]; int(s.chunks[i].end) > l.prefix {
			l.later += int(s.chunks[i].end - s.chunks[i-1].end)
		}
	}
	l.later = min(l.later, len(s.text)-l.prefix)
	return l
}

// tokensIn estimates the tokens in that many bytes of the earlier prompt.
func (l overlap) tokensIn(bytes int) int { return l.tokens * bytes / max(l.size(), 1) }

// maxBytesPerToken is more than plain prose has. Only an image has less than one byte for each token.
const maxBytesPerToken = 6

// cacheBlock is the most tokens that an engine which caches whole blocks is taken to round away.
const cacheBlock = 16

// leastTokens is a lower bound on what an engine would have reused if it still had the prefix, allowing for errors of
// estimation.
func (l overlap) leastTokens() int {
	before, _ := slices.BinarySearch(l.images, l.prefix)
	least := max(l.prefix-before*imageBytes, 0) / maxBytesPerToken
	if before == len(l.images) {
		least = max(least, l.tokens-(l.size()-l.prefix))
	}
	// The estimate's error is the same on both sides of the cut, so it is proportional to the shorter side.
	return min(least, l.tokensIn(l.prefix)-l.tokensIn(min(l.prefix, l.size()-l.prefix))/2) - cacheBlock
}

// related reports that the earlier prompt is a previous form of this one, and does not just share its template.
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

// firstDifference names the first part in which the prompt differs from the earlier one. It is empty if the prompt only
// extends it.
func (s *newPrompt) firstDifference(l overlap) string {
	// A template may open a reply with text, such as an empty reasoning block, that it leaves out in the next turn.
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
