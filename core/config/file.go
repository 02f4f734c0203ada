package config

import (
	"encoding/json"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tacho/tacho/core/internal/userfile"
)

// maxTextSize stops a model, named by mistake, from being read into memory.
const maxTextSize = 4 << 20

// readFile fills the file's layer. It returns false if the file is so broken that further checks would report false
// mistakes.
func (l *loader) readFile(y layer) bool {
	if l.File == "" {
		return true
	}
	text, err := userfile.ReadText(l.File, maxTextSize)
	if err != nil {
		l.add(l.outside(l.top.name), "", "cannot read the config file: %v.", err)
		return false
	}
	l.text = []byte(text)
	file, diagnostics := hclsyntax.ParseConfig(l.text, l.top.name, hcl.InitialPos)
	parsed, seen := true, map[int]bool{}
	for _, d := range diagnostics {
		at := l.top
		if d.Subject != nil {
			at = l.at(*d.Subject)
		}
		// In the wrong kind of file, every line would say the same.
		if strings.HasPrefix(d.Summary, "Invalid character") {
			l.add(at, "", "%s. %s The file must be HCL, saved as UTF-8.", d.Summary, d.Detail)
			return false
		}
		// After the first error in a line, the parser's further errors are unreliable.
		if !seen[at.line] {
			l.add(at, "", "%s. %s", d.Summary, d.Detail)
		}
		seen[at.line] = true
		// This is the one error that leaves the rest of the tree whole.
		parsed = parsed && d.Summary == "Attribute redefined"
	}
	if parsed {
		l.readBody(y, "", root, file.Body.(*hclsyntax.Body))
	}
	return parsed
}

func (l *loader) at(r hcl.Range) origin {
	return origin{name: l.top.name, line: r.Start.Line, dir: l.top.dir}
}

// readBody reads the inside of the block n.
func (l *loader) readBody(y layer, path keyPath, n *node, body *hclsyntax.Body) {
	for name, attribute := range body.Attributes {
		at, path := l.at(attribute.NameRange), path.child(name)
		switch child := n.child(name); {
		case child == nil && n.takesAnyKey():
			if value := l.evaluate(path, attribute); value != nil {
				y.put(path, value, at)
			}
		case child == nil:
			l.add(at, path, "unknown key %q. %s", name, suggestIn(n, name))
		case child.isBlock():
			l.add(at, path, "%s is a block. Write it with no equals sign: %s", name, child.outline())
		default:
			if value := l.evaluate(path, attribute); value != nil {
				l.set(y, path, child, value, at)
			}
		}
	}
	seen := map[keyPath]origin{}
	for _, b := range body.Blocks {
		at, path := l.at(b.TypeRange), path.child(b.Type)
		switch child := n.child(b.Type); {
		case child == nil && n.shape != optionsBlock:
			l.add(at, path, "unknown block %q. %s", b.Type, suggestIn(n, b.Type))
		case child == nil || !child.isBlock():
			l.add(at, path, "%s is not a block. Write it with an equals sign: %s = …", b.Type, b.Type)
		case child.shape == labelledBlock && (len(b.Labels) != 1 || !validLabel(b.Labels[0])):
			l.add(at, path, "%s needs one name. Write it as: %s", b.Type, child.outline())
		case child.shape != labelledBlock && len(b.Labels) > 0:
			l.add(at, path, "%s takes no name. Write it as: %s", b.Type, child.outline())
		default:
			l.readBlock(y, path, child, b, seen)
		}
	}
}

// readBlock reads a block whose header is right. seen holds the blocks before it in the same body.
func (l *loader) readBlock(y layer, path keyPath, n *node, b *hclsyntax.Block, seen map[keyPath]origin) {
	at, title := l.at(b.TypeRange), b.Type
	if n.shape == labelledBlock {
		path, title = path.child(b.Labels[0]), b.Type+` "`+b.Labels[0]+`"`
	}
	if first, ok := seen[path]; ok {
		l.add(at, path, "%s is already defined on line %d. Keep one of them.", title, first.line)
		l.readBody(newLayer(), path, n, b.Body) // The duplicate is read only to report its mistakes.
		return
	}
	seen[path] = at
	if n.shape == labelledBlock {
		l.declare(path.parent(), b.Labels[0], at)
	}
	l.readBody(y, path, n, b.Body)
}

func validLabel(label string) bool {
	return strings.TrimSpace(label) != "" && !strings.ContainsFunc(label, unicode.IsControl)
}

// evaluate returns an attribute's value, typed as encoding/json would, or nil if it is null or wrong.
func (l *loader) evaluate(path keyPath, attribute *hclsyntax.Attribute) any {
	at, name := l.at(attribute.NameRange), attribute.Name
	// HCL would take a bare word for a variable. It may be a secret, so it is not repeated.
	if len(attribute.Expr.Variables()) > 0 {
		l.add(at, path, `%s has a word outside quotes. Write text as "text", and a variable as env("NAME").`, name)
		return nil
	}
	written := spellingsOf(attribute.Expr.Range().SliceBytes(l.text))
	result, diagnostics := attribute.Expr.Value(l.functions(path, written))
	for _, d := range diagnostics {
		detail := d.Detail
		if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok && call.FunctionCallError() != nil {
			detail = sentence(call.FunctionCallError())
		}
		l.add(at, path, "%s: %s", name, detail)
	}
	if diagnostics.HasErrors() {
		return nil
	}
	var value any
	data, err := ctyjson.SimpleJSONValue{Value: result}.MarshalJSON()
	if err != nil || json.Unmarshal(data, &value) != nil {
		l.add(at, path, "%s holds a number that is too large.", name)
		return nil
	}
	return written.restore(value)
}
