package chat

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/core/internal/userfile"
	"github.com/tacho/tacho/core/parse"
)

// maxSource is over ten times the largest template known.
const maxSource = 256 << 10

var (
	newlines    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	deletion    = regexp.MustCompile(`replace\(\s*(?:"([^"\\]+)"|'([^'\\]+)')\s*,\s*(?:""|'')`)
	tagBuilding = regexp.MustCompile(`</?(?:['"]\s*[~+]|\{\{)`)
)

// Template is a compiled chat template. It is safe for concurrent use.
type Template struct {
	source  string
	program *jinja.Template
	roles   roleRules
	habits  habits
	formats parse.Formats
	// callConstraints is the ability of the model's engine.
	callConstraints bool
	efforts         efforts
	// plainTurns holds for a chat without tools, and toolTurns for one with them.
	plainTurns, toolTurns alternation
	// deleted holds the strings that the template is seen to replace with nothing.
	deleted []string
	// buildsTags says that the template is seen to put a value in angle brackets.
	buildsTags bool
}

// Compile parses a template, with the settings that Hugging Face transformers gives Jinja2.
func Compile(source string) (*Template, error) {
	program, err := parseSource(source)
	if err != nil {
		return nil, fmt.Errorf("invalid chat template: %w", err)
	}
	t := &Template{source: source, program: program, buildsTags: tagBuilding.MatchString(source)}
	for _, match := range deletion.FindAllStringSubmatch(source, -1) {
		t.deleted = append(t.deleted, cmp.Or(match[1], match[2]))
	}
	t.probeContent()
	t.roles = t.probeRoles()
	t.probeTools()
	if t.formats = t.deriveFormats(); t.formats.Tools == nil && !t.habits.printsTools {
		// The model is taught a format, which its history must have too.
		t.formats.Tools, t.habits = parse.Hermes, habits{typedContent: t.habits.typedContent}
	}
	t.efforts, t.plainTurns, t.toolTurns = t.probeEfforts(), t.probeAlternation(nil), t.probeAlternation(probedTools)
	return t, nil
}

// ReadTemplate compiles a file in UTF-8, or in UTF-16 with a byte order mark.
func ReadTemplate(path string) (*Template, error) {
	source, err := userfile.ReadText(path, maxSource)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t, err := Compile(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Source returns the text that was compiled.
func (t *Template) Source() string { return t.source }

func parseSource(source string) (program *jinja.Template, err error) {
	defer recoverAs(&err)
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("it is empty")
	}
	if len(source) > maxSource {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSource>>10)
	}
	// Jinja2 reads any line ending as \n, and drops the last.
	source = strings.TrimSuffix(newlines.Replace(source), "\n")
	bounded, err := instrument(source)
	if err != nil {
		return nil, err
	}
	// The author's own text is parsed first, so that a syntax error is described as it was written.
	if _, err := jinja.Compile(source); err != nil {
		return nil, err
	}
	return jinja.Compile(bounded)
}

// render runs the template on vars, to which it adds its own functions.
func (t *Template) render(vars map[string]jinja.Value, b *budget) (text string, err error) {
	defer recoverAs(&err)
	b.bind(vars)
	bindIterable(vars)
	bindToJSON(vars)
	return t.program.RenderValues(vars)
}

// recoverAs turns a panic of the interpreter into an error.
func recoverAs(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the template engine failed: %v", r)
	}
}
