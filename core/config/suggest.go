package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// didYouMean offers the nearest of the names, or "" if none is near.
func didYouMean(name string, names []string) string {
	// Two edits cover a swapped pair of letters, but would turn one very short name into any other.
	best, limit := "", min(len(name)/2, max(2, len(name)/4))
	for _, candidate := range names {
		if d := levenshtein.Distance(strings.ToLower(name), strings.ToLower(candidate), nil); d <= limit {
			best, limit = candidate, d-1
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("Did you mean %q?", best)
}

// suggest offers the nearest of the names, or else all of them.
func suggest(name string, names []string) string {
	if len(names) == 0 {
		return "There are none."
	}
	return cmp.Or(didYouMean(name, names), "Choose from: "+strings.Join(names, ", ")+".")
}

// suggestIn returns advice for a name that the block n does not have, which may be misplaced or misspelt.
func suggestIn(n *node, name string, others ...string) string {
	var names []string
	for _, child := range n.children {
		names = append(names, child.Name)
	}
	names = append(names, others...)
	owner := root.owner(name)
	switch {
	case owner == nil || didYouMean(name, names) != "":
		return suggest(name, names)
	case owner == root:
		return "It belongs at the top level."
	}
	return "It belongs in " + owner.outline() + "."
}

// owner returns the first block, n or one inside it, that has something of that name, or nil.
func (n *node) owner(name string) *node {
	if n.child(name) != nil {
		return n
	}
	for _, child := range n.children {
		if owner := child.owner(name); owner != nil {
			return owner
		}
	}
	return nil
}
