package output

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/params"
)

func TestLineLimits(t *testing.T) {
	for name, c := range map[string]struct {
		limits params.LineLimits
		tokens []string
		want   string
	}{
		"the first line may have any indent": {params.LineLimits{Indent: 2}, []string{"a", ":\n", "  ", "b", "\n\t\tc"}, "a:\n  b\n\t\tc"},
		"a shallower line":                   {params.LineLimits{Indent: 4}, []string{"a\n", " ", " b", "c"}, "a\n  |"},
		"inside a token":                     {params.LineLimits{Indent: 1}, []string{"a", ";\n}\n", "b"}, "a;\n|"},
		"a blank line":                       {params.LineLimits{Indent: 1}, []string{"a", "\n\n", " b"}, "a\n|"},
		"late, at a line break":              {params.LineLimits{PredictMS: 2.5}, []string{"a", "\n", "b", "c", "d\n", "e"}, "a\nbcd\n|"},
		"off":                                {params.LineLimits{PredictMS: -1}, []string{"a\n", "\n", "b"}, "a\n\nb"},
	} {
		var (
			text   string
			cutter = lineCutter{LineLimits: c.limits}
			clock  = time.Unix(1, 0)
		)
		for _, token := range c.tokens {
			clock = clock.Add(time.Millisecond)
			kept, last := cutter.cut(token, func() time.Time { return clock })
			if text += kept; last {
				text += "|"
				break
			}
		}
		require.Equal(t, c.want, text, name)
	}
}
