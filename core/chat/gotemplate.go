package chat

import (
	"errors"
	"slices"
	"strings"
	"text/template/parse"
)

// Ollama's prompt templates are Go templates. Tacho takes only plain ones, which have text, the fields below, and if,
// since loops and functions would let a template run for as long as it likes. [FillGoTemplate] writes one prompt from
// such a template, and [FromModelfile] turns one into a chat template.
var goTemplateFields = []string{".System", ".Prompt", ".Suffix", ".Response"}

func isGoTemplateField(pipe *parse.PipeNode) bool {
	return slices.Contains(goTemplateFields, pipe.String())
}

func parseGoTemplate(source string) (*parse.ListNode, error) {
	tree := parse.New("template")
	tree.Mode = parse.SkipFuncCheck
	_, err := tree.Parse(source, "", "", map[string]*parse.Tree{})
	return tree.Root, err
}

// ErrPromptTooLong is a Go template whose prompt has passed the limit given to [FillGoTemplate].
var ErrPromptTooLong = errors.New("the template makes too long a prompt")

// ActionError quotes a part of a Go template that is more than a field, or an if on a field.
type ActionError struct{ Action string }

func (e *ActionError) Error() string { return "the template has an unsupported action: " + e.Action }

// FillGoTemplate writes a plain Go template up to its .Response. fields holds the values, under names such as ".Prompt".
// Its error is an [*ActionError], [ErrPromptTooLong], or a syntax error.
func FillGoTemplate(source string, fields map[string]string, maxBytes int) (string, error) {
	root, err := parseGoTemplate(source)
	if err != nil {
		return "", err
	}
	f := filler{fields: fields, maxBytes: maxBytes}
	f.write(root)
	return f.text.String(), f.err
}

type filler struct {
	fields    map[string]string
	maxBytes  int
	text      strings.Builder
	responded bool
	err       error
}

func (f *filler) write(list *parse.ListNode) {
	for i := 0; list != nil && i < len(list.Nodes) && !f.responded && f.err == nil; i++ {
		switch node := list.Nodes[i].(type) {
		case *parse.TextNode:
			f.text.Write(node.Text)
		case *parse.ActionNode:
			f.text.WriteString(f.field(node.Pipe))
			f.responded = node.Pipe.String() == ".Response"
		case *parse.IfNode:
			if f.field(node.Pipe) != "" {
				f.write(node.List)
			} else {
				f.write(node.ElseList)
			}
		default:
			f.err = &ActionError{node.String()}
		}
		if f.err == nil && f.text.Len() > f.maxBytes {
			f.err = ErrPromptTooLong
		}
	}
}

func (f *filler) field(pipe *parse.PipeNode) string {
	if !isGoTemplateField(pipe) {
		f.err = &ActionError{pipe.String()}
	}
	return f.fields[pipe.String()]
}
