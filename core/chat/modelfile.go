package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/tacho/tacho/sdk"
)

// ErrNotPlain is a Modelfile's TEMPLATE that [FromModelfile] cannot translate.
var ErrNotPlain = errors.New("it has more than .System, .Prompt and .Response, alone or after an if")

// Ollama renders a plain TEMPLATE once for each exchange, and for the last one only as far as its .Response. exchanges
// does the same in Jinja. WHOLE stands for the template, and BEGINNING for its part up to .Response.
const exchanges = `{% set ns = namespace(System='', Prompt='', Response='', Suffix='') %}
{% for m in messages %}
{% if (m.role == 'system' and ns.Prompt) or (m.role != 'assistant' and ns.Response) %}
WHOLE{% set ns.System = '' %}{% set ns.Prompt = '' %}{% set ns.Response = '' %}
{% endif %}
{% if m.role == 'system' %}{% set ns.System = ns.System + ('\n\n' if ns.System else '') + m.content %}
{% elif m.role == 'user' %}{% set ns.Prompt = ns.Prompt + ('\n\n' if ns.Prompt else '') + m.content %}
{% elif m.role == 'assistant' %}{% set ns.Response = ns.Response + ('\n\n' if ns.Response else '') + m.content %}
{% endif %}
{% endfor %}
{% if ns.Response and not add_generation_prompt %}WHOLE{% else %}BEGINNING{% endif %}`

// FromModelfile compiles a Modelfile's TEMPLATE, which is a Go template. If that only restates the model's own, which may
// be nil, it returns the model's own, as that one may also know tools and reasoning.
func FromModelfile(source string, own *Template, vocab sdk.Vocab) (*Template, error) {
	root, err := parseGoTemplate(source)
	if err != nil || len(source) > maxSource {
		return nil, ErrNotPlain
	}
	whole, beginning := translator{}, translator{cut: true}
	for _, w := range []*translator{&whole, &beginning} {
		if w.write(root); !w.responded {
			w.jinja.WriteString("{{ ns.Response }}")
		}
	}
	if whole.failed {
		return nil, ErrNotPlain
	}
	t, err := Compile(strings.NewReplacer("\n", "", "WHOLE", whole.jinja.String(), "BEGINNING", beginning.jinja.String()).Replace(exchanges))
	if err == nil && own != nil && t.restates(own, vocab) {
		return own, nil
	}
	return t, err
}

// restates reports whether every word that t adds to a chat is one that own adds too.
func (t *Template) restates(own *Template, vocab sdk.Vocab) bool {
	roles := []string{roleSystem, roleUser, roleAssistant, roleUser}
	added, _ := t.probe(roles...)
	theirs, _ := own.probe(roles...)
	if !own.roles.system {
		added, _ = t.probe(roles[1:]...)
		theirs, _ = own.probe(roles[1:]...)
	}
	for _, given := range []string{probeWord(0), probeWord(1), probeWord(2), probeWord(3), vocab.BOS, vocab.EOS} {
		if given != "" {
			added = strings.ReplaceAll(added, given, " ")
		}
	}
	return !slices.ContainsFunc(strings.Fields(added), func(word string) bool { return !strings.Contains(theirs, word) })
}

// translator turns a Go template into Jinja.
type translator struct {
	jinja strings.Builder
	// cut ends the template at its .Response.
	cut, responded, failed bool
}

var jinjaString = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`)

func (w *translator) write(list *parse.ListNode) {
	for i := 0; list != nil && i < len(list.Nodes) && (!w.cut || !w.responded); i++ {
		switch node := list.Nodes[i].(type) {
		case *parse.TextNode:
			fmt.Fprintf(&w.jinja, "{{ '%s' }}", jinjaString.Replace(string(node.Text)))
		case *parse.ActionNode:
			fmt.Fprintf(&w.jinja, "{{ %s }}", w.field(node.Pipe))
			w.responded = w.responded || node.Pipe.String() == ".Response"
		case *parse.IfNode:
			fmt.Fprintf(&w.jinja, "{%% if %s %%}", w.field(node.Pipe))
			w.write(node.List)
			w.jinja.WriteString("{% else %}")
			w.write(node.ElseList)
			w.jinja.WriteString("{% endif %}")
		default:
			w.failed = true
		}
	}
}

func (w *translator) field(pipe *parse.PipeNode) string {
	w.failed = w.failed || !isGoTemplateField(pipe)
	return "ns" + pipe.String()
}
