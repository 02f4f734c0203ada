package compat

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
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
	p, err := (&types.Config{Importer: l, IgnoreFuncBodies: true}).Check(path, files, []*ast.File{file}, nil)
	require.NoError(t, err)
	return p
}

func baselineOf(packagePath string) string { return "testdata/" + path.Base(packagePath) + ".txt" }

func (l loaded) compare(t *testing.T, current *types.Package) (c changes) {
	for _, change := range apidiff.Changes(l.check(t, current.Path(), read(t, baselineOf(current.Path()))), current).Changes {
		if change.Compatible {
			c.added = append(c.added, change.Message)
		} else {
			c.broken = append(c.broken, change.Message)
		}
	}
	return c
}

func TestSDK(t *testing.T) {
	l := load(t)
	for _, path := range []string{sdkPath, backendtestPath} {
		require.NoError(t, l.compare(t, l[path]).settle(baselineOf(path), declarations(t, l[path]), *update))
	}
}

func TestChangesToTheSDK(t *testing.T) {
	l := load(t)
	for name, c := range map[string]struct{ from, to, broken string }{
		"a new field":              {"type Request struct {", "type Request struct { Urgency int", ""},
		"a new optional interface": {"func Serve(", "type Sleeper interface{ Sleep() }\nfunc Serve(", ""},
		"a new method of a struct": {"func Serve(", "func (*Generation) Rest()\nfunc Serve(", ""},
		"a dropped function":       {"func Serve(", "func serve(", "Serve: removed"},
		"a dropped method":         {"(*Generation) AddText(", "(*Generation) addText(", "AddText: removed"},
		"a renamed field":          {"CacheScope ", "Scope ", "Request.CacheScope: removed"},
		"another type of a field":  {"Logprob float64", "Logprob float32", "Logprob: changed"},
		"a new parameter":          {"Serve(p Plugin", "Serve(p Plugin, quiet bool", "Serve: changed"},
		"a new duty of engines":    {"type Backend interface {", "type Backend interface { Sleep(); ", "Backend.Sleep: added"},
		"another constant":         {"TierRAM Tier = 2", "TierRAM Tier = 9", "TierRAM: value changed"},
		"no more ==":               {"type Usage struct {", "type Usage struct { Parts []int", "Usage: old is comparable"},
		"an event no more":         {"func (Delta) event()", "", "Delta: no longer implements Event"},
		"a generic method":         {"Or(fallback T) T", "Or(fallback T) *T", "Or: changed"},
	} {
		found := l.compare(t, l.check(t, sdkPath, edit(t, declarations(t, l[sdkPath]), c.from, c.to)))
		if c.broken == "" {
			require.Empty(t, found.broken, name)
			require.NotEmpty(t, found.added, name)
		} else {
			require.Contains(t, strings.Join(found.broken, "\n"), c.broken, name)
		}
	}
}
