package schema

import (
	"fmt"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

const (
	leapYear = `\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00`
	year     = `[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]`
	monthDay = `(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31`
	date     = `((` + year + `)-(` + monthDay + `)|(` + leapYear + `)-02-29)`
	hour     = `([01]\d|2[0-3]):[0-5]\d`
	time     = hour + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + hour + `)`

	amount       = `\d{1,9}`
	durationTime = `T(` + amount + `H(` + amount + `M(` + amount + `S)?)?|` + amount + `M(` + amount + `S)?|` + amount + `S)`
	durationDate = `(` + amount + `Y(` + amount + `M(` + amount + `D)?)?|` + amount + `M(` + amount + `D)?|` + amount + `D)`

	// A label has no two hyphens together, which international names reserve, and so at most 63 characters.
	label    = `[a-zA-Z0-9](-?[a-zA-Z0-9]){0,31}`
	hostname = `(` + label + `\.)*` + label
	mailbox  = `[a-zA-Z0-9_+-](\.?[a-zA-Z0-9_+'-]){0,31}`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4     = octet + `(\.` + octet + `){3}`

	uriChar   = `([a-zA-Z0-9._~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2})`
	uriPath   = `(/` + uriChar + `*)*`
	uriSuffix = `(\?(` + uriChar + `|[/?])*)?(#(` + uriChar + `|[/?])*)?`
	uri       = `[a-zA-Z][a-zA-Z0-9+.-]{0,31}:(//[a-zA-Z0-9._~-]+(:\d{1,4}|:[1-5]\d{4})?` + uriPath + `|///` + uriChar + `+` + uriPath + `|` + uriChar + `+` + uriPath + `)` + uriSuffix
)

// formats holds the usual forms of each format, which validators agree on. It leaves out such things as leap
// seconds and quoted mailboxes.
var formats = map[string]struct {
	pattern string
	longest int
}{
	"date":      {date, expr.Unbounded},
	"time":      {time, expr.Unbounded},
	"date-time": {date + "T" + time, expr.Unbounded},
	"duration":  {`P(` + durationDate + `(` + durationTime + `)?|` + durationTime + `|` + amount + `W)`, expr.Unbounded},
	"uuid":      {`[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`, expr.Unbounded},
	"email":     {mailbox + `@(` + label + `\.)+[a-zA-Z]{2,24}`, 254},
	"hostname":  {hostname, 253},
	"ipv4":      {ipv4, expr.Unbounded},
	"ipv6":      {ipv6(), expr.Unbounded},
	"uri":       {uri, expr.Unbounded},
}

// ipv6 has eight groups, or at most seven around a double colon.
func ipv6() string {
	groups := func(least, most int) string {
		return fmt.Sprintf(`[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4}){%d,%d}`, least-1, most-1)
	}
	forms := []string{groups(8, 8), groups(7, 7) + "::", "::(" + groups(1, 7) + ")?", "::ffff:" + ipv4}
	for before := 1; before < 7; before++ {
		forms = append(forms, groups(before, before)+"::("+groups(1, 7-before)+")?")
	}
	return strings.Join(forms, "|")
}
