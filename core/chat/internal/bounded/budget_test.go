package bounded

import (
	"strings"
	"testing"

	"github.com/ardanlabs/jinja"
	"github.com/stretchr/testify/require"
)

func compile(t *testing.T, source string) *Template {
	t.Helper()
	tmpl, err := Compile(source, func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		return jinja.NewString("ours:" + args[0].String()), nil
	})
	require.NoError(t, err)
	return tmpl
}

func rendered(t *testing.T, source string) string {
	t.Helper()
	text, err := compile(t, source).Render(map[string]jinja.Value{}, InputSize{})
	require.NoError(t, err)
	return text
}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	for name, test := range map[string]struct{ source, want string }{
		"recursive macro":       {`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`, errDepth.Error()},
		"recursive default":     {`{% macro f(a=f()) %}{% endmacro %}{{ f() }}`, errDepth.Error()},
		"recursive loop":        {`{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}`, errDepth.Error()},
		"recursive caller":      {`{% macro f() %}{{ caller(caller) }}{% endmacro %}{% call(c) f() %}{{ c(c) }}{% endcall %}`, errDepth.Error()},
		"long range":            {`{{ range(10**15) | length }}`, "range is longer than 100000"},
		"doubled string":        {`{% set n = namespace(s="x") %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}`, errSize.Error()},
		"doubled list":          {`{% set n = namespace(s=[1]) %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}`, errSize.Error()},
		"doubled argument":      {`{% macro f(s) %}{{ f(s + s) }}{% endmacro %}{{ f("x") }}`, errSize.Error()},
		"flood of literal text": {`{% for i in range(99999) %}` + strings.Repeat("x", 1000) + `{% endfor %}`, errSize.Error()},
		"flood":                 {`{% for i in range(99999) %}{{ "x" * 99999 }}{% endfor %}`, errSize.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := compile(t, test.source).Render(map[string]jinja.Value{}, InputSize{})
			require.EqualError(t, err, test.want)
		})
	}
}

func TestEachPassOfALoopIsAStep(t *testing.T) {
	loops := compile(t, `{% for a in range(30) %}{% for b in range(30) %}{% endfor %}{% endfor %}`)
	for steps, want := range map[int]error{900: errSteps, 1000: nil} {
		b := newBudget(InputSize{})
		b.steps = steps
		_, err := loops.render(map[string]jinja.Value{}, b)
		require.ErrorIs(t, err, want)
	}
}

func TestSlowTemplateIsStopped(t *testing.T) {
	b := newBudget(InputSize{})
	b.start = b.start.Add(-2 * maxTime)
	_, err := compile(t, `{% for x in [1] %}{% endfor %}`).render(map[string]jinja.Value{}, b)
	require.ErrorIs(t, err, errSteps)
}

func TestBudgetChangesNoRendering(t *testing.T) {
	long := strings.Repeat("{ é }", maxFreeText)
	for _, source := range []string{
		"{% if true %}\n  " + long + "\n  {% endif %}{{ 1 -}} \n\u00a0" + long + "  {%- set a %} " + long + "{% endset %}{{ a }}",
		"{# a #}\n" + long + "  {% if true %}" + strings.Repeat(" ", 2*maxFreeText) + "{{- 1 }}{% endif %}",
		"a\n  {% for x in [1, 2] %}\n  {{ x }}\n  {% endfor %}\nb",
		"a\n  {%- for x in [1, 2] -%}\n  {{- x -}}\n  {%+ endfor +%}\nb",
		"{% macro f(a) -%}\n {% macro g() %}g{% endmacro +%}\n{{ a }}{{ g() }}{%- endmacro -%}\n {{ f(a=1) }}",
		`{{ "{% for x in y %} }} \" " }}{# {% for ' #}{{ {"a": {"b": 1}}}}`,
		`{% raw %}{% for x in y %}{{ x }}{% endraw %}{{ 1 }}`,
		`{% set a, b = 1, 2 %}{% set c %}{{ a == b }}{% endset %}{{ c }}{{ (a, b) }}{{ 1 if false }}`,
		`{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is iterable else x }}{% else %}none{% endfor %}`,
		`{{ range(3) }}{{ range(5, 0, -2) }}{{ range(2, 9, 3) }}{{ range(4, 2) }}`,
	} {
		plain, err := jinja.Compile(source)
		require.NoError(t, err)
		want, err := plain.Render(nil)
		require.NoError(t, err)
		require.Equal(t, want, rendered(t, source), source)
	}
}
