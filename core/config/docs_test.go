package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var quotedKey = regexp.MustCompile("`([^`]+)`")

// documentedKeys reads the manual's tables of keys, and returns each key's Default cell, or "" if its table has none.
// A key under a heading such as `model "NAME" { … }` is returned as model.KEY.
func documentedKeys(t *testing.T) map[string]string {
	page, err := os.ReadFile("../../docs/reference/configuration.md")
	require.NoError(t, err)
	keys, block := map[string]string{}, ""
	for paragraph := range strings.SplitSeq(string(page), "\n\n") {
		if heading, ok := strings.CutPrefix(paragraph, "## "); ok {
			block = ""
			if name, _, labelled := strings.Cut(heading, ` "NAME"`); labelled {
				block = strings.TrimPrefix(name, "`") + "."
			}
		}
		if !strings.HasPrefix(paragraph, "| Key |") {
			continue
		}
		rows := strings.Split(strings.TrimSpace(paragraph), "\n")
		for _, row := range rows[2:] {
			cells := strings.Split(row, "|")
			if !strings.HasPrefix(rows[0], "| Key | Default |") {
				cells[2] = ""
			}
			for _, name := range quotedKey.FindAllStringSubmatch(cells[1], -1) {
				require.NotContains(t, keys, block+name[1], "a key has one row")
				keys[block+name[1]] = strings.TrimSpace(cells[2])
			}
		}
	}
	return keys
}

// declaredKeys returns the keys that need a row. The keys of model_defaults and of a preset are a model's own,
// so each of those blocks counts as one key.
func declaredKeys(prefix string, n *node, keys map[string]*node) map[string]*node {
	for _, child := range n.children {
		if len(child.children) == 0 || child.Name == string(modelDefaults) || child.Name == "preset" {
			keys[prefix+child.Name] = child
		} else {
			declaredKeys(prefix+child.Name+".", child, keys)
		}
	}
	return keys
}

func TestTheManualListsEveryKeyAndNoOther(t *testing.T) {
	declared := declaredKeys("", root, map[string]*node{})
	require.ElementsMatch(t, slices.Collect(maps.Keys(declared)), slices.Collect(maps.Keys(documentedKeys(t))))
}

// A default that the manual writes as a value must be the one in the key's tag, and one in a tag must be written so.
// The defaults that the manual describes in words are chosen by an engine or at run time.
func TestTheManualGivesTheDefaults(t *testing.T) {
	documented := documentedKeys(t)
	// The empty priority is normal; see [Key.HighestPriority].
	untagged := map[string]string{"key.priority": "normal"}
	for key, n := range declaredKeys("", root, map[string]*node{}) {
		assert.Equal(t, n.tag.Get("required") == "true", documented[key] == "Required", key)
		tagged := cmp.Or(n.tag.Get("default"), untagged[key])
		var written any
		if json.Unmarshal([]byte(strings.Trim(documented[key], "`")), &written) != nil {
			assert.Empty(t, tagged, "the manual gives the default of %s as %q", key, documented[key])
			continue
		}
		got, err := new(loader).convert(n, written, origin{})
		require.NoError(t, err, key)
		if tagged == "" {
			assert.Zero(t, got, "%s has no default in its tag", key)
			continue
		}
		if n.shape == size {
			tagged += "B"
		}
		want, err := new(loader).convert(n, tagged, origin{})
		require.NoError(t, err, key)
		assert.Equal(t, want, got, key)
	}
}
