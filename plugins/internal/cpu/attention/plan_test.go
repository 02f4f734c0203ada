package attention

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFewRowsInALongContextKeepFewPartialResults(t *testing.T) {
	cells := make([]int32, 1<<17)
	for i := range cells {
		cells[i] = int32(i)
	}
	for rows, parts := range map[int]int{1: len(cells) / Span, 2: 2 * len(cells) / Span, promptRows - 1: 0} {
		var p Plan
		for row := range rows {
			p.Rows = append(p.Rows, Row{Cells: cells, To: len(cells) - rows + row + 1})
		}
		p.Group()
		require.Len(t, p.parts, parts, "%d rows", rows)
	}
}
