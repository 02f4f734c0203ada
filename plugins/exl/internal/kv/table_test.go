package kv

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sched"
)

func TestForksSharePages(t *testing.T) {
	var copies int
	table := newTable(3, 10, 4, func(int, int) { copies++ })
	require.NoError(t, table.Extend([]sched.Span{{Seq: 0, Tokens: make([]int32, 14)}}))
	table.Fork(1, 0, 10)
	table.Fork(2, 0, 8)
	require.Equal(t, 24, table.Free())

	require.NoError(t, table.Extend([]sched.Span{{Seq: 1, Tokens: []int32{1}}, {Seq: 2, Tokens: []int32{1}}}))
	require.Equal(t, 1, copies, "only the fork from the middle of a page needs one")
	require.Equal(t, table.Pages(0)[:2], table.Pages(1)[:2])
	require.Equal(t, 16, table.Free())
}

func TestSequencesReadBackWhatTheyWrote(t *testing.T) {
	const sequences, pages, size = 5, 12, 4
	var (
		memory  [pages][size]int32
		want    [sequences][]int32
		refused int
	)
	table := newTable(sequences, pages, size, func(dst, src int) { memory[dst] = memory[src] })
	random := rand.New(rand.NewPCG(1, 2))
	for round := range int32(5000) {
		order := random.Perm(sequences)
		a, b := sched.Seq(order[0]), sched.Seq(order[1])
		switch n := random.IntN(len(want[a]) + 1); random.IntN(5) {
		case 0:
			table.Truncate(a, n)
			want[a] = want[a][:n]
		case 1:
			table.Truncate(b, 0)
			table.Fork(b, a, n)
			want[b] = slices.Clone(want[a][:n])
		default:
			spans := []sched.Span{
				{Seq: a, Tokens: slices.Repeat([]int32{round}, 1+random.IntN(9))}, {Seq: b, Tokens: []int32{-round}},
			}
			if err := table.Extend(spans); err != nil {
				require.ErrorIs(t, err, sched.ErrNoSpace)
				refused, spans = refused+1, nil
			}
			for _, span := range spans {
				for _, token := range span.Tokens {
					at := len(want[span.Seq])
					memory[table.Pages(span.Seq)[at/size]][at%size], want[span.Seq] = token, append(want[span.Seq], token)
				}
			}
		}
		pending := map[int]bool{}
		for seq, tokens := range want {
			var got []int32
			for _, page := range table.Pages(sched.Seq(seq)) {
				got, pending[page] = append(got, memory[page][:]...), true
			}
			require.True(t, slices.Equal(tokens, got[:table.Len(sched.Seq(seq))]), "round %d", round)
		}
		require.Equal(t, (pages-len(pending))*size, table.Free())
	}
	require.Positive(t, refused)
}
