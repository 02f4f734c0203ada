package grammar

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// suiteCase is a schema of a public suite, with instances that are labelled valid or not.
type suiteCase struct {
	Description string
	Schema      json.RawMessage
	Tests       []struct {
		Data  json.RawMessage
		Valid bool
	}
}

func suiteFiles(t *testing.T, variable, what, pattern string) []string {
	if os.Getenv(variable) == "" {
		t.Skipf("%s must name a checkout of %s", variable, what)
	}
	files, err := filepath.Glob(filepath.Join(os.Getenv(variable), pattern))
	require.NoError(t, err)
	require.NotEmpty(t, files, "%s has no %s", variable, pattern)
	return files
}

func readSuite[T any](t *testing.T, file string) (cases T) {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &cases), file)
	return cases
}

func testSuiteCases(t *testing.T, pattern string) (cases []suiteCase) {
	for _, file := range suiteFiles(t, "TACHO_TEST_SCHEMA_SUITE", "json-schema-org/JSON-Schema-Test-Suite", "tests/draft2020-12/"+pattern) {
		for _, c := range readSuite[[]suiteCase](t, file) {
			c.Description = filepath.Base(file) + ": " + c.Description
			cases = append(cases, c)
		}
	}
	return cases
}

// score counts instances. Those of a schema that is refused are neither blocked nor let through, and are not right.
type score struct{ refusedSchemas, refused, valid, blocked, invalid, through int }

func (s score) right() float64 {
	return 100 * float64(s.valid-s.blocked+s.invalid-s.through) / float64(s.valid+s.invalid+s.refused)
}

func (s score) String() string {
	return fmt.Sprintf("%.1f%% right: %d of %d valid instances blocked, %d of %d invalid let through, %d in %d refused schemas",
		s.right(), s.blocked, s.valid, s.through, s.invalid, s.refused, s.refusedSchemas)
}

// measure writes each instance as its file does, with its keys in that order, but with no white space.
func measure(t *testing.T, cases []suiteCase, constraint func(schema string) sdk.Constraint) (s score) {
	for _, c := range cases {
		m, start, err := New(t.Context(), constraint(string(c.Schema)), sdk.Reasoning{}, small)
		if err != nil {
			s.refusedSchemas, s.refused = s.refusedSchemas+1, s.refused+len(c.Tests)
			t.Logf("refused %s: %v", c.Description, err)
			continue
		}
		for _, test := range c.Tests {
			var text bytes.Buffer
			require.NoError(t, json.Compact(&text, test.Data))
			at, accepted := reply{m, t, start}, true
			read := 0
			for ; accepted && read < text.Len(); read++ {
				at, accepted = at.token(int32(text.Bytes()[read]))
			}
			accepted = accepted && at.accepts("")
			if test.Valid {
				s.valid++
			} else {
				s.invalid++
			}
			if test.Valid && !accepted {
				s.blocked++
				t.Logf("blocked %s: after %s", c.Description, text.Bytes()[max(read-80, 0):read])
			} else if accepted && !test.Valid {
				s.through++
				t.Logf("let through %s: %.80s", c.Description, &text)
			}
		}
	}
	return s
}

// checkSuite holds a response format that is not strict to the target, and anything strict to letting nothing through.
func checkSuite(t *testing.T, cases []suiteCase, target float64) {
	for _, strict := range []bool{false, true} {
		for name, constraint := range map[string]func(string) sdk.Constraint{
			"format":    func(s string) sdk.Constraint { return sdk.Constraint{Kind: sdk.JSONSchema, Source: s, Strict: strict} },
			"arguments": func(s string) sdk.Constraint { return arguments(s, strict) },
		} {
			t.Run(fmt.Sprintf("%s,strict=%t", name, strict), func(t *testing.T) {
				s := measure(t, cases, constraint)
				if t.Log("FIGURES ", s); strict {
					require.Zero(t, s.through)
				} else {
					require.GreaterOrEqual(t, s.right(), target)
				}
			})
		}
	}
}

func TestJSONSchemaTestSuite(t *testing.T) { checkSuite(t, testSuiteCases(t, "*.json"), 85) }

// TestFormatsOfTheTestSuite has the optional cases, which treat format as an assertion.
func TestFormatsOfTheTestSuite(t *testing.T) {
	for _, name := range []string{"date", "time", "date-time", "duration", "uuid", "email", "hostname", "ipv4", "ipv6", "uri"} {
		cases := testSuiteCases(t, "optional/format/"+name+".json")
		require.Zero(t, measure(t, cases, func(s string) sdk.Constraint { return sdk.Constraint{Kind: sdk.JSONSchema, Source: s} }).blocked, name)
		require.Zero(t, measure(t, cases, jsonSchema).through, name)
	}
}

// TestJSONSchemaBench takes the 400 schemas with instances whose file names have the lowest SHA-256.
func TestJSONSchemaBench(t *testing.T) {
	files := suiteFiles(t, "TACHO_TEST_SCHEMA_BENCH", "guidance-ai/jsonschemabench", "maskbench/data/*.json")
	// These were added for MaskBench, and are no part of JSONSchemaBench.
	files = slices.DeleteFunc(files, regexp.MustCompile(`maskbench.data.(BFCL|Handwritten|JME|MCPspec|Synthesized)`).MatchString)
	digest := func(file string) []byte { sum := sha256.Sum256([]byte(filepath.Base(file))); return sum[:] }
	slices.SortFunc(files, func(a, b string) int { return bytes.Compare(digest(a), digest(b)) })
	var cases []suiteCase
	for _, file := range files {
		if c := readSuite[suiteCase](t, file); len(c.Tests) > 0 {
			c.Description = filepath.Base(file)
			if cases = append(cases, c); len(cases) == 400 {
				break
			}
		}
	}
	require.Len(t, cases, 400)
	checkSuite(t, cases, 98)
}
