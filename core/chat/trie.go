package chat

import "bytes"

// trie finds spellings at a position, at a cost that does not grow with their number.
type trie struct {
	// starts lets a scan pass over most bytes without a lookup.
	starts [256]bool
	root   trieNode
}

type trieNode struct {
	labels   []byte
	children []*trieNode
	end      bool
}

func (t *trie) add(spelling string) {
	if spelling == "" {
		return
	}
	t.starts[spelling[0]] = true
	node := &t.root
	for _, b := range []byte(spelling) {
		i := bytes.IndexByte(node.labels, b)
		if i < 0 {
			i = len(node.labels)
			node.labels = append(node.labels, b)
			node.children = append(node.children, &trieNode{})
		}
		node = node.children[i]
	}
	node.end = true
}

// match returns the length of the longest spelling that s begins with,
// and how far s agrees with the beginning of any spelling.
func (t *trie) match(s string) (whole, partial int) {
	for node := &t.root; partial < len(s); {
		i := bytes.IndexByte(node.labels, s[partial])
		if i < 0 {
			break
		}
		node = node.children[i]
		partial++
		if node.end {
			whole = partial
		}
	}
	return whole, partial
}
