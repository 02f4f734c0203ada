package config

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tacho/tacho/core/internal/userfile"
)

// functions returns the functions that the file may call, which keep secrets out of it.
func (l *loader) functions(path keyPath, written *spellings) *hcl.EvalContext {
	env := func(name string) (string, error) {
		l.noteVariable(path, name)
		return l.envFunction(name)
	}
	return &hcl.EvalContext{Functions: map[string]function.Function{
		"env":  textFunction("name", written, env),
		"file": textFunction("path", written, l.fileFunction),
	}}
}

func (l *loader) envFunction(name string) (string, error) {
	value, ok := l.environ[name]
	if !ok {
		return "", fmt.Errorf("the variable %s is not set. Export it before starting Tacho", name)
	}
	return value, nil
}

func (l *loader) fileFunction(path string) (string, error) {
	path, err := l.absolute(path, l.top.dir)
	if err != nil {
		return "", fmt.Errorf("the path %w", err)
	}
	text, err := userfile.ReadText(path, maxTextSize)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	return strings.TrimRight(text, " \t\n"), nil
}

func textFunction(parameter string, written *spellings, f func(string) (string, error)) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: parameter, Type: cty.String}},
		Type:   function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			text, err := f(written.restore(args[0].AsString()).(string))
			written.note(text)
			return cty.StringVal(text), err
		},
	})
}
