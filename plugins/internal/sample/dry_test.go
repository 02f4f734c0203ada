package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var spellings = []string{"a", "b", "c", "ab", ":", "b:a"}

func spell(id int32) string { return spellings[id] }

// randomHistory copies from itself, so that it has long repeats, and has an occasional image cell.
func randomHistory(random *rand.Rand, n int) (history []int32) {
	for len(history) < n {
		switch from := random.IntN(len(history) + 1); random.IntN(30) {
		case 0:
			history = append(history, -9)
		case 1, 2, 3, 4, 5, 6, 7, 8:
			history = append(history, history[from:min(from+12, len(history))]...)
		default:
			history = append(history, int32(random.IntN(1+random.IntN(len(spellings)))))
		}
	}
	return history[:n]
}

func dryPenalties(d DRY, history []int32) []float32 {
	settings, logits := neutral, make([]float32, len(spellings))
	settings.DRY, settings.DRY.Piece = d, spell
	New(settings, 0).adjustInPlace(logits, history, nil)
	return logits
}

// naiveDRY compares the window's end with every earlier position, a token at a time.
func naiveDRY(d DRY, history []int32) []float32 {
	if d.Window >= 0 && d.Window < len(history) {
		history = history[len(history)-d.Window:]
	}
	text, unbroken := "", 0
	for _, id := range history {
		if unbroken++; id < 0 {
			text, unbroken = "", 0
			continue
		}
		for _, letter := range spell(id) {
			text += string(letter)
			if slices.ContainsFunc(d.Breakers, func(b string) bool { return strings.HasSuffix(text, b) }) {
				unbroken = 0
			}
		}
	}
	logits := make([]float32, len(spellings))
	for at, id := range history {
		if at == 0 || id < 0 || slices.ContainsFunc(d.Breakers, func(b string) bool { return strings.Contains(spell(id), b) }) {
			continue
		}
		n := 0
		for n < min(at, unbroken, MaxRepeat) && history[at-1-n] == history[len(history)-1-n] {
			n++
		}
		if n >= d.AllowedLength {
			logits[id] = min(logits[id], float32(-d.Multiplier*math.Pow(d.Base, float64(n-d.AllowedLength))))
		}
	}
	return logits
}

func TestDRY(t *testing.T) {
	d := DRY{Multiplier: 0.5, Base: 2, AllowedLength: 2, Window: -1}
	// "aabc" was followed by ":", "abc" by "b" and "c" alone by "a".
	history := []int32{0, 0, 1, 2, 4, 0, 1, 2, 1, 2, 2, 0, 0, 1, 2}
	require.Equal(t, []float32{0, -1, -0.5, 0, -2, 0}, dryPenalties(d, history))
	d.Breakers = []string{":"}
	require.Equal(t, []float32{0, -1, -0.5, 0, 0, 0}, dryPenalties(d, history), "a breaker is never penalised")
	d.Breakers = []string{"caa"}
	require.Equal(t, []float32{0, -0.5, -0.5, 0, -0.5, 0}, dryPenalties(d, history), "only bc follows the breaker")
}

func TestDRYMatchesANaiveSearch(t *testing.T) {
	random, penalised := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		d := DRY{
			Multiplier: 0.8, Base: oneOf(random, 1, 1.1), AllowedLength: random.IntN(4), Window: oneOf(random, -1, -1, 0, 1, 20),
			Breakers: oneOf(random, nil, []string{":"}, []string{"bab", "c"}, []string{"c", "aabaa", ":a"}),
		}
		history := randomHistory(random, random.IntN(80))
		if random.IntN(50) == 0 {
			history = append(history, slices.Repeat(randomHistory(random, 1+random.IntN(3)), 600)...)
		}
		want := naiveDRY(d, history)
		require.Equal(t, want, dryPenalties(d, history), "%+v after %v", d, history)
		if slices.Min(want) < 0 {
			penalised++
		}
	}
	require.Greater(t, penalised, 500)
}

func TestDRYSpellsFewTokens(t *testing.T) {
	settings, spelled := neutral, 0
	settings.DRY = DRY{Multiplier: 1, Base: 2, Window: -1, Breakers: []string{":"}, Piece: func(int32) string { spelled++; return "a" }}
	id, _ := New(settings, 0).Pick([]float32{50, 0}, make([]int32, 1<<20))
	require.EqualValues(t, 1, id)
	require.Less(t, spelled, 2*MaxRepeat)
}
