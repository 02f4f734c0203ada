package compat

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// declarations writes a package's API as Go source with no bodies. Any later Go can read that,
// which is not so of the export data that the apidiff command keeps.
func declarations(t *testing.T, p *types.Package) string {
	w := &declarer{self: p, imports: map[string]bool{}}
	for _, name := range p.Scope().Names() {
		if object := p.Scope().Lookup(name); object.Exported() {
			w.declare(object)
		}
	}
	head := "package " + p.Name() + "\n"
	for _, path := range slices.Sorted(maps.Keys(w.imports)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	source, err := format.Source([]byte(head + w.String()))
	require.NoError(t, err, w.String())
	return string(source)
}

type declarer struct {
	strings.Builder
	self    *types.Package
	imports map[string]bool
}

func (w *declarer) qualify(p *types.Package) string {
	if p == w.self {
		return ""
	}
	w.imports[p.Path()] = true
	return p.Name()
}

func (w *declarer) spell(t types.Type) string { return types.TypeString(t, w.qualify) }

func (w *declarer) declare(object types.Object) {
	w.WriteString("\n")
	named, isNamed := object.Type().(*types.Named)
	switch object := object.(type) {
	case *types.Const:
		kind := w.spell(object.Type())
		if strings.HasPrefix(kind, "untyped ") {
			kind = ""
		}
		fmt.Fprintf(w, "const %s %s = %s\n", object.Name(), kind, object.Val().ExactString())
		return
	case *types.Func:
		if object.Signature().TypeParams() != nil { // Only these must have a body.
			fmt.Fprintln(w, types.ObjectString(object, w.qualify), "{}")
			return
		}
	case *types.TypeName:
		if isNamed {
			w.declareType(named)
			return
		}
	}
	fmt.Fprintln(w, types.ObjectString(object, w.qualify))
}

func (w *declarer) declareType(t *types.Named) {
	body := w.spell(t.Underlying())
	if s, ok := t.Underlying().(*types.Struct); ok {
		body = "struct {\n" + w.fields(s) + "}"
	}
	fmt.Fprintf(w, "type %s %s\n", w.spell(t), body)
	for method := range t.Methods() {
		// A private method counts only if it puts the type in an interface, as it does with an event.
		if method.Exported() || w.seals(method) {
			signature := method.Signature()
			fmt.Fprintf(w, "func (%s) %s%s\n", w.spell(signature.Recv().Type()), method.Name(), strings.TrimPrefix(w.spell(signature), "func"))
		}
	}
}

func (w *declarer) seals(method *types.Func) bool {
	return slices.ContainsFunc(w.self.Scope().Names(), func(name string) bool {
		object := w.self.Scope().Lookup(name)
		found, _, _ := types.LookupFieldOrMethod(object.Type(), false, w.self, method.Name())
		return object.Exported() && types.IsInterface(object.Type()) && found != nil
	})
}

// fields leaves out private fields, and records only whether they make the struct incomparable.
func (w *declarer) fields(s *types.Struct) (lines string) {
	private := ""
	for field := range s.Fields() {
		_, generic := field.Type().(*types.TypeParam)
		switch {
		case field.Exported() && field.Embedded():
			lines += w.spell(field.Type()) + "\n"
		case field.Exported():
			lines += field.Name() + " " + w.spell(field.Type()) + "\n"
		case generic:
			private = "_ " + w.spell(field.Type()) + "\n"
		case !types.Comparable(field.Type()):
			private = "_ func()\n"
		}
	}
	return lines + private
}
