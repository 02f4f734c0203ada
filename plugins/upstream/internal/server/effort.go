package server

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk/requestkey"
)

var word = regexp.MustCompile(`[a-z_]+`)

// nearestEffort returns the level nearest to a refused one, among those that the refusal's message lists, or "". A tie
// goes to the higher level. It never returns "none", which would turn thinking off.
func nearestEffort(refused, message string) string {
	levels := requestkey.EffortLevels
	at, words := slices.Index(levels, refused), word.FindAllString(strings.ToLower(message), -1)
	if at < 0 || !strings.Contains(strings.ToLower(message), "effort") {
		return ""
	}
	for distance := 1; distance < len(levels); distance++ {
		for _, i := range []int{at + distance, at - distance} {
			if i > 0 && i < len(levels) && slices.Contains(words, levels[i]) {
				return levels[i]
			}
		}
	}
	return ""
}
