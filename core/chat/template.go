package chat

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tacho/tacho/core/chat/internal/bounded"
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
	program *bounded.Template
	roles   roleRules
	caps    caps
	formats parse.Formats
	// callConstraints is the ability of the model's engine.
	callConstraints bool
	efforts         efforts
	// plainTurns applies to a chat without tools, and toolTurns to one with them.
	plainTurns, toolTurns alternation
	// deleted lists the strings that the template's source replaces with nothing.
	deleted []string
	// buildsTags says that the template's source puts a value in angle brackets.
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
	if t.formats = t.deriveFormats(); t.formats.Tools == nil && !t.caps.printsTools {
		// The prompt describes the generic format, so earlier calls must be written in it too.
		t.formats.Tools, t.caps = parse.Hermes, caps{typedContent: t.caps.typedContent}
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

func parseSource(source string) (*bounded.Template, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("it is empty")
	}
	if len(source) > maxSource {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSource>>10)
	}
	// Jinja2 reads any line ending as \n, and drops the last.
	source = strings.TrimSuffix(newlines.Replace(source), "\n")
	return bounded.Compile(source, toJSONFilter)
}
