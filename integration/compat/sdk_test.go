package compat

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

const (
	sdkPath         = "github.com/tacho/tacho/sdk"
	backendtestPath = sdkPath + "/backendtest"
)

// loaded holds packages by their paths.
type loaded map[string]*types.Package

func (l loaded) Import(path string) (*types.Package, error) {
	if p := l[path]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("the public API no longer uses %s", path)
}

// load returns the public packages, and those that they import.
func load(t *testing.T) loaded {
	roots, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, sdkPath, backendtestPath)
	require.NoError(t, err)
	all := loaded{}
	for _, root := range roots {
		require.Empty(t, root.Errors)
		for _, p := range append(root.Types.Imports(), root.Types) {
			p.MarkComplete() // It has all that the roots' API names.
			all[p.Path()] = p
		}
	}
	return all
}

func (l loaded) check(t *testing.T, path, source string) *types.Package {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, 0)
	require.NoError(t, err)
	// A baseline may use a type that is gone. That is a break to report, so it must not stop the check.
	p, _ := (&types.Config{Importer: l, IgnoreFuncBodies: true, Error: func(error) {}}).Check(path, files, []*ast.File{file}, nil)
	return p
}

func baselineOf(packagePath string) string { return "testdata/" + path.Base(packagePath) + ".txt" }

// receiverMarks matches the characters by which "(*Opt[T]).Or" differs from "Opt.Or".
var receiverMarks = regexp.MustCompile(`[(*)]|\[.*\]`)

func (l loaded) compare(t *testing.T, baseline string, current *types.Package) (c changes) {
	for _, change := range apidiff.Changes(l.check(t, current.Path(), baseline), current).Changes {
		if change.Compatible {
			c.added = append(c.added, change.Message)
		} else {
			name, message, _ := strings.Cut(change.Message, ": ")
			name, _, _ = strings.Cut(name, ", method set")
			c.broken = append(c.broken, breakage{receiverMarks.ReplaceAllString(name, ""), message})
		}
	}
	return c
}

func TestSDK(t *testing.T) {
	l := load(t)
	for _, path := range []string{sdkPath, backendtestPath} {
		require.NoError(t, l.compare(t, read(t, baselineOf(path)), l[path]).settle(readChangelog(), baselineOf(path), declarations(t, l[path]), *update))
	}
}

func TestChangesToTheSDK(t *testing.T) {
	l := load(t)
	current := declarations(t, l[sdkPath])
	for name, c := range map[string]struct{ from, to, broken string }{
		"a new field":              {"type Request struct {", "type Request struct { Urgency int", ""},
		"a new optional interface": {"func Serve(", "type Sleeper interface{ Sleep() }\nfunc Serve(", ""},
		"a new method of a struct": {"func Serve(", "func (*Generation) Rest()\nfunc Serve(", ""},
		"a dropped function":       {"func Serve(", "func serve(", "Serve"},
		"a dropped method":         {"(*Generation) AddText(", "(*Generation) addText(", "Generation.AddText"},
		"a renamed field":          {"CacheScope ", "Scope ", "Request.CacheScope"},
		"another type of a field":  {"Logprob float64", "Logprob float32", "Candidate.Logprob"},
		"a new parameter":          {"Serve(p Plugin", "Serve(p Plugin, quiet bool", "Serve"},
		"a new duty of engines":    {"type Backend interface {", "type Backend interface { Sleep(); ", "Backend.Sleep"},
		"another constant":         {"TierRAM Tier = 2", "TierRAM Tier = 9", "TierRAM"},
		"no more ==":               {"type Usage struct {", "type Usage struct { Parts []int", "Usage"},
		"an event no more":         {"func (Delta) event()", "", "Delta"},
		"a generic method":         {"Or(fallback T) T", "Or(fallback T) *T", "Opt.Or"},
	} {
		t.Run(name, func(t *testing.T) {
			l.compare(t, current, l.check(t, sdkPath, edit(t, current, c.from, c.to))).requireBreaks(t, c.broken)
		})
	}
}

func TestABreakMayReachAnotherPackagesBaseline(t *testing.T) {
	l := load(t)
	before, plugin := declarations(t, l[backendtestPath]), regexp.MustCompile(`\bPlugin\b`)
	l[sdkPath] = l.check(t, sdkPath, plugin.ReplaceAllString(declarations(t, l[sdkPath]), "Engine"))
	l.compare(t, before, l.check(t, backendtestPath, plugin.ReplaceAllString(before, "Engine"))).requireBreaks(t, "Test")
}
