package ollama

import (
	"strings"
	"text/template/parse"

	"github.com/tacho/tacho/api/internal/wire"
)

const maxTemplateBytes = 64 << 10

// fillTemplate writes a client's Go template up to its .Response. It takes only fields and if, since loops and functions
// would let a request run for as long as it likes.
func fillTemplate(v wire.Value, fields map[string]string) string {
	source := v.Text()
	if len(source) > maxTemplateBytes {
		v.Fail("may be at most %d KiB", maxTemplateBytes>>10)
		return ""
	}
	tree := parse.New("template")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(source, "", "", map[string]*parse.Tree{}); err != nil {
		v.Fail("is not a Go template: %.200v", err)
		return ""
	}
	f := filler{template: v, fields: fields}
	f.write(tree.Root)
	return f.text.String()
}

type filler struct {
	template wire.Value
	fields   map[string]string
	text     strings.Builder
	ended    bool
}

func (f *filler) write(list *parse.ListNode) {
	for i := 0; list != nil && i < len(list.Nodes) && !f.ended; i++ {
		switch node := list.Nodes[i].(type) {
		case *parse.TextNode:
			f.text.Write(node.Text)
		case *parse.ActionNode:
			f.text.WriteString(f.field(node.Pipe))
			f.ended = f.ended || node.Pipe.String() == ".Response"
		case *parse.IfNode:
			if f.field(node.Pipe) != "" {
				f.write(node.List)
			} else {
				f.write(node.ElseList)
			}
		default:
			f.refuse(node)
		}
		if f.text.Len() > wire.MaxBodyBytes {
			f.template.Fail("makes a prompt of more than %d MiB", wire.MaxBodyBytes>>20)
			f.ended = true
		}
	}
}

func (f *filler) field(pipe *parse.PipeNode) string {
	name, isField := strings.CutPrefix(pipe.String(), ".")
	value, known := f.fields[name]
	if !isField || !known && name != "Response" {
		f.refuse(pipe)
	}
	return value
}

func (f *filler) refuse(node parse.Node) {
	f.template.Unsupported("may have only .System, .Prompt, .Suffix and .Response, alone or after an if, not %.40q: "+
		"leave it out, or send the whole prompt with raw", node.String())
	f.ended = true
}
