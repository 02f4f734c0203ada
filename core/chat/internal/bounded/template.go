package bounded

import (
	"fmt"

	"github.com/ardanlabs/jinja"
)

// Filter is a Jinja filter. Its first argument is the value that is filtered.
type Filter = func(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error)

// Template is a compiled template. It is safe for concurrent use.
type Template struct {
	program *jinja.Template
	toJSON  jinja.Value
}

// Compile parses a template. Wherever the template passes arguments to tojson, toJSON runs in its place.
func Compile(source string, toJSON Filter) (_ *Template, err error) {
	defer recoverAs(&err)
	rewritten, err := instrument(source)
	if err != nil {
		return nil, err
	}
	// The original is parsed first, so that a syntax error quotes what its author wrote.
	if _, err := jinja.Compile(source); err != nil {
		return nil, err
	}
	program, err := jinja.Compile(rewritten)
	if err != nil {
		return nil, err
	}
	return &Template{program, jinja.NewCallable("tojson", toJSON)}, nil
}

// InputSize measures a template's input. The limits grow with it.
type InputSize struct{ Messages, Strings, Bytes int }

// Render runs the template. It overwrites range in vars, and some names that begin with two underscores.
func (t *Template) Render(vars map[string]jinja.Value, size InputSize) (string, error) {
	return t.render(vars, newBudget(size))
}

func (t *Template) render(vars map[string]jinja.Value, b *budget) (_ string, err error) {
	defer recoverAs(&err)
	b.bind(vars)
	vars["__iterable"], vars["__tojson"] = iterable, t.toJSON
	return t.program.RenderValues(vars)
}

// recoverAs turns a panic of the library into an error.
func recoverAs(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the template engine failed: %v", r)
	}
}
