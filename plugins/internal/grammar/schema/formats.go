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

	anyDate = `(` + date + `|0000-(` + monthDay + `|02-29))`
	anyTime = hour + `:([0-5]\d|60)(\.\d{1,40})?([Zz]|[+-]` + hour + `)`

	// ISO 8601 lets a duration leave out a unit between two others, and have a fraction.
	anyAmount   = `\d+([.,]\d+)?`
	anyClock    = `T(` + anyAmount + `[HMS]){1,3}`
	anyDuration = `(?i)P((` + anyAmount + `[YMD]){1,3}(` + anyClock + `)?|` + anyClock + `|` + anyAmount + `W)`

	amount       = `\d{1,9}`
	durationTime = `T(` + amount + `H(` + amount + `M(` + amount + `S)?)?|` + amount + `M(` + amount + `S)?|` + amount + `S)`
	durationDate = `(` + amount + `Y(` + amount + `M(` + amount + `D)?)?|` + amount + `M(` + amount + `D)?|` + amount + `D)`

	alnum     = `[a-zA-Z0-9]`
	inner     = `[a-zA-Z0-9-]`
	label     = alnum + `(` + inner + `{0,61}` + alnum + `)?`
	hostname  = `(` + label + `\.)*` + label
	anyLabel  = alnum + `(` + inner + `*` + alnum + `)?`
	anyDomain = `(` + anyLabel + `\.)*` + anyLabel

	// A label that begins with xn-- must decode to an international name, which no expression can check.
	notPunycode = `(([^xX.]|[xX]([^nN.]|[nN]([^.-]|-[^.-])))[^.]*|[xX][nN]?)`
	noPunycode  = `(` + notPunycode + `\.)*` + notPunycode

	atom       = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
	mailbox    = atom + `(\.` + atom + `)*`
	anyMailbox = `(` + mailbox + `|"([ !#-\[\]-~]|\\[ -~])*")`

	uuid  = `[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`
	octet = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4  = octet + `(\.` + octet + `){3}`

	uriChar   = `([a-zA-Z0-9._~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2})`
	uriPath   = `(/` + uriChar + `*)*`
	uriSuffix = `(\?(` + uriChar + `|[/?])*)?(#(` + uriChar + `|[/?])*)?`
	uri       = `[a-zA-Z][a-zA-Z0-9+.-]{0,31}:(//[a-zA-Z0-9._~-]+(:\d{1,4}|:[1-5]\d{4})?` + uriPath + `|///` + uriChar + `+` + uriPath + `|` + uriChar + `+` + uriPath + `)` + uriSuffix
	anyHost   = `(([a-zA-Z0-9._~!$&'()*+,;=-]|%[0-9a-fA-F]{2})*|\[[a-zA-Z0-9._~!$&'()*+,;=:%-]+\])`
	anyUser   = `(([a-zA-Z0-9._~!$&'()*+,;=:-]|%[0-9a-fA-F]{2})*@)?`
	anyURI    = `[a-zA-Z][a-zA-Z0-9+.-]*:(//` + anyUser + anyHost + `(:\d*)?` + uriPath + `|/?(` + uriChar + `+` + uriPath + `)?)` + uriSuffix
)

// formats holds regular expressions. A strict schema takes what matches all of usual: the forms that validators agree on,
// with no leap seconds or quoted mailboxes. valid admits every valid value, and a few that only a long expression could rule out.
var formats = map[string]struct {
	usual   []string
	valid   string
	longest int
}{
	"date":      {[]string{date}, anyDate, expr.Unbounded},
	"time":      {[]string{time}, anyTime, expr.Unbounded},
	"date-time": {[]string{date + "T" + time}, anyDate + "[Tt]" + anyTime, expr.Unbounded},
	"duration":  {[]string{`P(` + durationDate + `(` + durationTime + `)?|` + durationTime + `|` + amount + `W)`}, anyDuration, 200},
	"uuid":      {[]string{uuid}, uuid, expr.Unbounded},
	"email":     {[]string{mailbox + `@(` + label + `\.)+[a-zA-Z]{2,24}`, `[^@]{1,64}@` + noPunycode}, anyMailbox + `@(` + anyDomain + `|\[[!-Z^-~]+\])`, 254},
	"hostname":  {[]string{hostname, noPunycode}, anyDomain + `\.?`, 253},
	"ipv4":      {[]string{ipv4}, ipv4, expr.Unbounded},
	"ipv6":      {[]string{ipv6()}, ipv6(), expr.Unbounded},
	"uri":       {[]string{uri}, anyURI, expr.Unbounded},
}

// ipv6 has eight groups, or at most seven around a double colon.
func ipv6() string {
	groups := func(least, most int) string {
		return fmt.Sprintf(`[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4}){%d,%d}`, least-1, most-1)
	}
	forms := []string{groups(8, 8), groups(7, 7) + "::", "::(" + groups(1, 7) + ")?"}
	for before := 1; before < 7; before++ {
		forms = append(forms, groups(before, before)+"::("+groups(1, 7-before)+")?")
	}
	// An IPv4 address may stand for the last two.
	leading := func(least, most int) string { return fmt.Sprintf(`([0-9a-fA-F]{1,4}:){%d,%d}`, least, most) }
	dotted := []string{leading(6, 6), "::" + leading(0, 5)}
	for before := 1; before < 6; before++ {
		dotted = append(dotted, leading(before, before)+":"+leading(0, 5-before))
	}
	forms = append(forms, "("+strings.Join(dotted, "|")+")"+ipv4)
	return strings.Join(forms, "|")
}
