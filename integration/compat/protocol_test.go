package compat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	_ "github.com/tacho/tacho/sdk" // Registers the generated code.
)

const (
	protocolRoot     = repository + "/sdk/proto"
	protocolFile     = "tacho/v1/engine.proto"
	protocolBaseline = "testdata/engine.proto"
	// rules keep an engine's generated code compiling. No engine sees the JSON names or our Go package.
	rules = `{"version": "v2", "breaking": {"use": ["FILE"], "except": ["FIELD_SAME_JSON_NAME", "FILE_SAME_GO_PACKAGE"]}}`
)

var installBuf = sync.OnceValues(exec.Command("make", "-C", repository, "buf").CombinedOutput)

func buf(t *testing.T, args ...string) []byte {
	output, err := installBuf()
	require.NoError(t, err, string(output))
	var stderr strings.Builder
	cmd := exec.Command(repository+"/.cache/tools/python/bin/buf", args...)
	cmd.Stderr = &stderr
	output, err = cmd.Output()
	const foundSomething = 100
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != foundSomething || args[0] != "breaking" {
		require.NoError(t, err, stderr.String())
	}
	return output
}

// buf names what broke only in its messages.
var (
	parentName = regexp.MustCompile(`(?:message|enum|service) "([\w.]+)"`)
	memberName = regexp.MustCompile(`(?:with name|changed name from|RPC|oneof) "(\w+)"`)
)

func breakages(t *testing.T, before, after string) (found []breakage) {
	module := func(source string) string {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "engine.proto"), []byte(source), 0o600))
		return dir
	}
	for line := range bytes.Lines(buf(t, "breaking", module(after), "--against", module(before), "--config", rules, "--error-format", "json")) {
		var finding struct{ Type, Message string }
		require.NoError(t, json.Unmarshal(line, &finding))
		require.NotEqual(t, "COMPILE", finding.Type, finding.Message)
		var names []string
		for _, pattern := range []*regexp.Regexp{parentName, memberName} {
			if m := pattern.FindStringSubmatch(finding.Message); m != nil {
				names = append(names, m[1])
			}
		}
		found = append(found, breakage{cmp.Or(strings.Join(names, "."), "engine.proto"), finding.Message})
	}
	return found
}

// compareProtocol finds additions by comparing in reverse, where they show as deletions.
func compareProtocol(t *testing.T, baseline, current string) changes {
	c := changes{broken: breakages(t, baseline, current)}
	for _, undone := range breakages(t, current, baseline) {
		if strings.HasPrefix(undone.message, "Previously present") {
			c.added = append(c.added, undone.name)
		}
	}
	return c
}

func TestProtocol(t *testing.T) {
	current := read(t, filepath.Join(protocolRoot, protocolFile))
	require.NoError(t, compareProtocol(t, read(t, protocolBaseline), current).settle(readChangelog(), protocolBaseline, current, *update))
}

func TestGeneratedCodeIsCurrent(t *testing.T) {
	var built descriptorpb.FileDescriptorSet
	require.NoError(t, proto.Unmarshal(buf(t, "build", protocolRoot, "--as-file-descriptor-set", "--exclude-imports", "--exclude-source-info", "-o", "-"), &built))
	generated, err := protoregistry.GlobalFiles.FindFileByPath(protocolFile)
	require.NoError(t, err)
	require.True(t, proto.Equal(built.File[0], protodesc.ToFileDescriptorProto(generated)), "the Go code is stale: run make generate")
}

func TestChangesToTheProtocol(t *testing.T) {
	current := read(t, filepath.Join(protocolRoot, protocolFile))
	for name, c := range map[string]struct{ from, to, broken string }{
		"a new field":           {"string cache_scope = 8;", "string cache_scope = 8; int64 deadline = 99;", ""},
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
		"a renumbered value":    {"TIER_DISK = 3", "TIER_DISK = 900", "Tier"},
		"a dropped call":        {"rpc Close(CloseRequest) returns (CloseResponse);", "", "Engine.Close"},
		"no stream":             {"stream GenerateRequest", "GenerateRequest", "Engine.Generate"},
		"another package":       {"package tacho.v1", "package tacho.v2", "engine.proto"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareProtocol(t, current, edit(t, current, c.from, c.to)).requireBreaks(t, c.broken)
		})
	}
}
