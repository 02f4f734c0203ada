package chat

import (
	"regexp"
	"slices"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/core/internal/effort"
	"github.com/tacho/tacho/sdk/requestkey"
)

const noEffort = "none"

var (
	// effortLevels are the words that clients send, from least to most.
	effortLevels = requestkey.EffortLevels
	// noEffortWords are the ways in which templates spell noEffort.
	noEffortWords = []string{noEffort, "no_think", "off"}
)

// efforts describes how a template takes a level of reasoning effort.
type efforts struct {
	// variable is the one that the template reads, or "" if it reads none.
	variable string
	// nearest has the template's own word for each of effortLevels.
	nearest map[string]string
}

func (t *Template) probeEfforts() efforts {
	for _, variable := range effort.LevelVariables {
		if !regexp.MustCompile(`\b` + variable + `\b`).MatchString(t.source) {
			continue
		}
		if known := t.knownEfforts(variable); slices.ContainsFunc(known, func(word string) bool { return word != "" }) {
			e := efforts{variable, map[string]string{}}
			for i, level := range effortLevels {
				e.nearest[level] = nearestEffort(known, i)
				// If both render the same, keep the client's word, which may matter in another kind of chat.
				own, err := t.tryEffort(variable, level)
				if nearest, _ := t.tryEffort(variable, e.nearest[level]); err == nil && own == nearest {
					e.nearest[level] = level
				}
			}
			return e
		}
	}
	return efforts{}
}

// knownEfforts returns the template's word for each level, or "" where it refuses or ignores that level.
func (t *Template) knownEfforts(variable string) []string {
	ignored, refusal := t.tryEffort(variable, "probe")
	knows := func(word string) bool {
		text, err := t.tryEffort(variable, word)
		return err == nil && (refusal != nil || text != ignored)
	}
	known := make([]string, len(effortLevels))
	if i := slices.IndexFunc(noEffortWords, knows); i >= 0 {
		known[0] = noEffortWords[i]
	}
	for i := 1; i < len(known); i++ {
		if knows(effortLevels[i]) {
			known[i] = effortLevels[i]
		}
	}
	// A template renders its default level like an unknown word. So the first common level that seems to be ignored is
	// taken to be the default.
	for _, level := range []string{"medium", "high", "low"} {
		i := slices.Index(effortLevels, level)
		if _, err := t.tryEffort(variable, level); known[i] == "" && err == nil {
			known[i] = level
			break
		}
	}
	return known
}

func (t *Template) tryEffort(variable, word string) (string, error) {
	return t.try(withSwitches(true, variable, jinja.NewString(word)), message{role: roleUser, content: "probe"})
}

// nearestEffort returns the known level nearest to level i. It prefers the higher of two that are equally near, and
// never turns thinking off for a request that asked for some.
func nearestEffort(known []string, i int) string {
	for distance := range known {
		if above := i + distance; above < len(known) && known[above] != "" {
			return known[above]
		}
		if below := i - distance; below > 0 && known[below] != "" {
			return known[below]
		}
	}
	return ""
}
