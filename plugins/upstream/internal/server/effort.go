package server

import (
	"regexp"
	"slices"
	"strings"
)

// effortLevels go from least to most. "none" is no level of thinking, so nothing else turns into it.
var effortLevels = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

var word = regexp.MustCompile(`[a-z_]+`)

// nearestEffort returns the level nearest to a refused one among those that the refusal lists, or "". A tie goes to the higher.
func nearestEffort(refused, message string) string {
	at, words := slices.Index(effortLevels, refused), word.FindAllString(strings.ToLower(message), -1)
	if at < 0 || !strings.Contains(strings.ToLower(message), "effort") {
		return ""
	}
	for distance := 1; distance < len(effortLevels); distance++ {
		for _, i := range []int{at + distance, at - distance} {
			if i > 0 && i < len(effortLevels) && slices.Contains(words, effortLevels[i]) {
				return effortLevels[i]
			}
		}
	}
	return ""
}
