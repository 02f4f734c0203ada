package sdk

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAGenerationKeepsItsDraftFiguresPossible(t *testing.T) {
	for estimate, want := range map[time.Duration]time.Duration{
		time.Minute: 2 * time.Minute, -time.Millisecond: -2 * time.Millisecond, -time.Minute: -time.Second, time.Hour: maxSpeedup * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			g := NewGeneration(&Request{}, func(Event) error { return nil })
			g.Admit(10, Some(0), 100)
			g.Add(Token{}, []byte("a"))
			time.Sleep(time.Second)
			for _, source := range []DraftSource{DraftHistory, DraftMTP} {
				g.DraftedFrom(source, source == DraftMTP)
				g.DraftSaved(estimate)
				g.Add(Token{}, []byte("b"))
			}
			result, err := g.Result()
			require.NoError(t, err)
			require.NoError(t, result.Check())
			require.Equal(t, DraftCounts{MTP: 1}, result.Usage.AcceptedFrom)
			require.Equal(t, Some(want), result.Timings.DraftSaved)
		})
	}
}
