package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/walk"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	_ "github.com/tacho/tacho/sdk" // Registers the generated code.
)

const (
	protocolFile     = "tacho/v1/engine.proto"
	protocolSource   = "../../sdk/proto/" + protocolFile
	protocolBaseline = "testdata/protocol.txt"
)

func compile(t *testing.T, source string) protoreflect.FileDescriptor {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{protocolFile: source}),
	})}
	files, err := compiler.Compile(t.Context(), protocolFile)
	require.NoError(t, err)
	return files[0]
}

// promises has a line for each thing that an engine may rely on, on the wire or in the code that it generates.
func promises(t *testing.T, file protoreflect.FileDescriptor) (lines []string) {
	require.NoError(t, walk.Descriptors(file, func(d protoreflect.Descriptor) error {
		line := string(d.FullName())
		switch d := d.(type) {
		case protoreflect.FieldDescriptor:
			line += fmt.Sprintf(" = %d: %s", d.Number(), fieldType(d))
		case protoreflect.EnumValueDescriptor:
			line = fmt.Sprintf("%s.%s = %d", d.Parent().FullName(), d.Name(), d.Number())
		case protoreflect.MethodDescriptor:
			stream := map[bool]string{true: "stream "}
			line += fmt.Sprintf("(%s%s) %s%s", stream[d.IsStreamingClient()], d.Input().FullName(), stream[d.IsStreamingServer()], d.Output().FullName())
		case protoreflect.OneofDescriptor:
			return nil // Its fields name it.
		}
		lines = append(lines, line)
		return nil
	}))
	return slices.Sorted(slices.Values(lines))
}

func fieldType(f protoreflect.FieldDescriptor) string {
	name := f.Kind().String()
	if typeName := protodesc.ToFieldDescriptorProto(f).GetTypeName(); typeName != "" {
		name = typeName[1:]
	}
	switch {
	case f.Cardinality() == protoreflect.Repeated:
		return "repeated " + name
	case f.HasOptionalKeyword():
		return "optional " + name
	case f.ContainingOneof() != nil:
		return fmt.Sprintf("%s in oneof %s", name, f.ContainingOneof().Name())
	}
	return name
}

func compareProtocol(t *testing.T, current []string) changes {
	missing := func(lines, from []string) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line == "" || slices.Contains(from, line) })
	}
	baseline := strings.Split(read(t, protocolBaseline), "\n")
	return changes{broken: missing(baseline, current), added: missing(current, baseline)}
}

func TestProtocol(t *testing.T) {
	current := promises(t, compile(t, read(t, protocolSource)))
	generated, err := protoregistry.GlobalFiles.FindFileByPath(protocolFile)
	require.NoError(t, err)
	require.Equal(t, current, promises(t, generated), "the Go code is stale: run make generate")
	require.NoError(t, compareProtocol(t, current).settle(protocolBaseline, strings.Join(current, "\n")+"\n", *update))
}

func TestChangesToTheProtocol(t *testing.T) {
	for name, c := range map[string]struct{ from, to, broken string }{
		"a new field":           {"string cache_scope = 8;", "string cache_scope = 8; int64 priority = 900;", ""},
		"a new event":           {"Scored scored = 5;", "Scored scored = 5; string note = 900;", ""},
		"a new value":           {"TIER_DISK = 3;", "TIER_DISK = 3; TIER_TAPE = 900;", ""},
		"a new call":            {"rpc Close(", "rpc Rest(CloseRequest) returns (CloseResponse); rpc Close(", ""},
		"a dropped field":       {"string cache_scope = 8;", "reserved 8;", "GenerateRequest.cache_scope"},
		"a renamed field":       {"cache_scope = 8", "scope = 8", "GenerateRequest.cache_scope"},
		"a renumbered field":    {"cache_scope = 8", "cache_scope = 900", "GenerateRequest.cache_scope"},
		"another scalar":        {"double scale", "float scale", "Adapter.scale"},
		"another message":       {"Vocab vocab", "Source vocab", "Info.vocab"},
		"another value of maps": {"map<int32, double>", "map<int32, float>", "LogitBiasEntry.value"},
		"unknown as zero":       {"optional int64 cached", "int64 cached", "Started.cached"},
		"one for many":          {"repeated string stop", "string stop", "GenerateRequest.stop"},
		"a field in a oneof":    {"string cache_scope = 8;", "oneof who { string cache_scope = 8; }", "GenerateRequest.cache_scope"},
		"a renumbered value":    {"TIER_DISK = 3", "TIER_DISK = 900", "Tier.TIER_DISK"},
		"a dropped call":        {"rpc Close(CloseRequest) returns (CloseResponse);", "", "Engine.Close"},
		"no stream":             {"stream GenerateRequest", "GenerateRequest", "Engine.Generate"},
		"another package":       {"package tacho.v1", "package tacho.v2", "tacho.v1.Engine"},
	} {
		found := compareProtocol(t, promises(t, compile(t, edit(t, read(t, protocolSource), c.from, c.to))))
		if c.broken == "" {
			require.Empty(t, found.broken, name)
			require.NotEmpty(t, found.added, name)
		} else {
			require.Contains(t, strings.Join(found.broken, "\n"), c.broken, name)
		}
	}
}
