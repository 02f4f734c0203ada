package chat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestRoles(t *testing.T) {
	loop := func(body string) string { return "{% for m in messages %}" + body + "{% endfor %}" }
	const turn = `[{{ m.role }} {{ m.content }}]`
	var (
		anyRole      = loop(turn)
		ownDeveloper = loop(`{% if m.role == "developer" %}[dev {{ m.content }}]{% else %}` + turn + `{% endif %}`)
		dropsLate    = loop(`{% if m.role != "system" or loop.first %}` + turn + `{% endif %}`)
		refusesLate  = loop(`{% if m.role == "system" and not loop.first %}{{ raise_exception("late") }}{% endif %}` + turn)
		hoists       = loop(`{{ m.content if m.role == "system" }}`) + loop(`{% if m.role != "system" %}`+turn+`{% endif %}`)
		alternates   = loop(`{% if m.role != loop.cycle("user", "assistant") %}{{ raise_exception("alternate") }}{% endif %}` + turn)
	)
	for _, test := range []struct{ name, source, roles, want string }{
		{"developer is system", anyRole, "d u", "[system #0][user #1]"},
		{"leading are merged", anyRole, "s d s u", "[system #0\n\n#1\n\n#2][user #3]"},
		{"only system", anyRole, "s s", "[system #0\n\n#1]"},
		{"late stays", anyRole, "u d u", "[user #0][system #1][user #2]"},
		{"own developer", ownDeveloper, "s d u d", "[system #0][dev #1][user #2][dev #3]"},
		{"late dropped", dropsLate, "s u s u", "[system #0][user #1][user #2][user #3]"},
		{"late refused", refusesLate, "s u a s", "[system #0][user #1][assistant #2][user #3]"},
		{"late hoisted", hoists, "s u s", "#0[user #1][user #2]"},
		{"no system role", alternates, "s s u a u", "[user #0\n\n#1\n\n#2][assistant #3][user #4]"},
		{"late joins its neighbours", alternates, "u a u s u", "[user #0][assistant #1][user #2\n\n#3\n\n#4]"},
		{"late between replies", alternates, "u a s a u", "[user #0][assistant #1][user #2][assistant #3][user #4]"},
		{"two user turns", alternates, "u u", "[user #0\n\n#1]"},
		{"two replies", alternates, "u a a u", "[user #0][assistant #1][user Continue.][assistant #2][user #3]"},
		{"a reply to a reply", alternates, "u a", "[user #0][assistant #1][user Continue.]"},
		{"a greeting", alternates, "a u", "[user Continue.][assistant #0][user #1]"},
		{"nothing is added without need", anyRole, "a a u u a", "[assistant #0][assistant #1][user #2][user #3][assistant #4]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := sdk.Chat{Messages: turns(test.roles)}
			require.Equal(t, test.want, rendered(t, test.source, c))
			require.Equal(t, turns(test.roles), c.Messages, "the caller's messages changed")
		})
	}
	unanswered := sdk.Chat{Messages: toolLoop().Messages[:2], NoGenerationPrompt: true}
	require.Regexp(t, `</tool_call>\]$`, rendered(t, alternates, unanswered))
	continued := sdk.Chat{Messages: turns("u a a"), Continue: true}
	require.Equal(t, "[user #0][assistant #1][user Continue.][assistant #2", rendered(t, alternates, continued))
}
