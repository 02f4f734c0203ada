package output

import (
	"strings"
	"time"

	"github.com/tacho/tacho/plugins/internal/params"
)

// lineCutter ends a reply where its line limits say.
type lineCutter struct {
	params.LineLimits

	// first is when the reply's first token came.
	first time.Time
	// indenting says that the reply has had only blanks since a line break, and depth counts them.
	indenting bool
	depth     int
}

// cut takes the reply's next token. It returns the part of it that the reply keeps, and whether that is the last.
func (l *lineCutter) cut(spelling string, now func() time.Time) (kept string, last bool) {
	for i := 0; i < len(spelling) && l.Indent > 0; i++ {
		switch b := spelling[i]; {
		case l.indenting && (b == ' ' || b == '\t'):
			l.depth++
		case l.indenting && l.depth < l.Indent:
			return spelling[:i], true
		default:
			l.indenting, l.depth = b == '\n', 0
		}
	}
	if l.PredictMS <= 0 {
		return spelling, false
	}
	at := now()
	if l.first.IsZero() {
		l.first = at
	}
	return spelling, strings.Contains(spelling, "\n") && at.Sub(l.first).Seconds()*1000 > l.PredictMS
}
