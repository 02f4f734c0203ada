package chat

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ardanlabs/jinja"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/chat/internal/bounded"
	"github.com/tacho/tacho/sdk"
)

// referenceClock is strftime_now at the moment when the references were rendered.
func referenceClock(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	fields := strings.NewReplacer("%Y", "2026", "%m", "03", "%d", "07", "%B", "March", "%b", "Mar")
	return jinja.NewString(fields.Replace(args[0].AsString())), nil
}

func TestRenderingMatchesJinja2(t *testing.T) {
	// Masking must change nothing but where the prompt is cut.
	m := NewControlTokens(sdk.Vocab{Control: []string{"<b>", "Zürich", "東京"}})
	mask := func(s string) string { return m.mask(s, false) }

	matches := func(t *testing.T, dir, name string, tmpl *Template) {
		var inputs map[string]json.RawMessage
		var expected map[string]struct{ Text, Raised *string }
		readJSON(t, dir+"/inputs.json", &inputs)
		readJSON(t, dir+"/expected/"+name+".json", &expected)
		require.Len(t, expected, len(inputs))

		for input, want := range expected {
			t.Run(input, func(t *testing.T) {
				context, err := fromJSON(inputs[input], mask)
				require.NoError(t, err)
				vars := context.AsDict().Data
				vars["strftime_now"] = jinja.NewCallable("strftime_now", referenceClock)

				text, err := tmpl.program.Render(vars, bounded.InputSize{})
				switch {
				case want.Text != nil:
					require.NoError(t, err)
					require.Equal(t, *want.Text, unmask(text))
				case want.Raised != nil:
					require.EqualError(t, err, *want.Raised)
				default: // Python failed too, so any answer will do.
					require.True(t, err != nil || text != "")
				}
			})
		}
	}
	eachOwnTemplate(t, func(t *testing.T, name string, tmpl *Template) { matches(t, ownDir, name, tmpl) })
	eachReferenceTemplate(t, func(t *testing.T, name string, tmpl *Template) { matches(t, referenceDir, name, tmpl) })
}

func TestTemplatesPrintEveryRoleInPlace(t *testing.T) {
	chats := []string{"s u", "d u", "s d d u", "s u a s u", "u s", "u a d u a u", "s u s u a"}
	eachTemplate(t, func(t *testing.T, _ string, tmpl *Template) {
		for _, roles := range chats {
			c := sdk.Chat{Messages: turns(roles), Continue: strings.HasSuffix(roles, "a")}
			prompt, err := promptOf(tmpl, c, NewControlTokens(sdk.Vocab{}))
			require.NoError(t, err, roles)
			// Where the leading system text goes is the template's choice.
			require.Contains(t, show(prompt), c.Messages[0].Content[0].Text, roles)
			pattern := "(?s)"
			for _, m := range c.Messages[1:] {
				pattern += ".*" + m.Content[0].Text
			}
			if c.Continue {
				pattern += "$"
			}
			require.Regexp(t, pattern, show(prompt), roles)
		}
	})
}

func TestTemplatesTakeLongChats(t *testing.T) {
	messages := turns("s" + strings.Repeat(" u a", 500) + " u")
	eachTemplate(t, func(t *testing.T, _ string, tmpl *Template) {
		prompt, err := promptOf(tmpl, sdk.Chat{Messages: messages}, NewControlTokens(sdk.Vocab{}))
		require.NoError(t, err)
		require.Contains(t, show(prompt), fmt.Sprintf("#%d", len(messages)-1))
	})
}
