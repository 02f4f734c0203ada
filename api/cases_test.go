package api_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/tools/txtar"

	"github.com/tacho/tacho/sdk"
)

var update = flag.Bool("update", false, "write the actual replies into the cases in testdata")

// TestCases plays each file under testdata against a server of its own. A file is a txtar archive, whose sections come
// in the order in which things happen:
//
//	config          HCL to add to [baseConfig]; it is optional, and comes first
//	engine          the [engine]'s script from here on
//	request         a method and a path, any headers, an empty line and the body
//	reply           the exact reply to that request
//	engine request  what the engine was asked for that request; it is optional
//
// <id1> stands for the id of the file's first request, and so on. For a new case, write the requests, run the test with
// -update, and read the replies that it has added.
func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(path), "testdata/"), ".txt"), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				want, err := os.ReadFile(path)
				require.NoError(t, err)
				got := txtar.Format(play(t, txtar.Parse(want)))
				if *update {
					require.NoError(t, os.WriteFile(path, got, 0o644))
				} else {
					require.Equal(t, string(want), string(got))
				}
			})
		})
	}
}

// play returns the case with the actual replies in place of the expected ones.
func play(t *testing.T, c *txtar.Archive) *txtar.Archive {
	hcl := ""
	if c.Files[0].Name == "config" {
		hcl = string(c.Files[0].Data)
	}
	s, played := newServer(t, hcl), &txtar.Archive{Comment: c.Comment}
	add := func(name, text string) {
		played.Files = append(played.Files, txtar.File{Name: name, Data: []byte(text)})
	}
	var toID, fromID []string
	for _, section := range c.Files {
		switch text := string(section.Data); section.Name {
		case "config":
			add(section.Name, text)
		case "engine":
			add(section.Name, text)
			s.engine.setScript(text)
		case "request":
			s.engine.takeRequests()
			response := s.send(strings.NewReplacer(toID...).Replace(text))
			id, name := response.Header.Get("X-Request-Id"), fmt.Sprintf("<id%d>", len(toID)/2+1)
			require.Regexp(t, "^[0-9a-f]{32}$", id)
			require.Equal(t, id, response.Header.Get("Request-Id"))
			toID, fromID = append(toID, name, id), append(fromID, id, name)
			add(section.Name, text)
			add("reply", strings.NewReplacer(fromID...).Replace(formatReply(t, response)))
			// Each request arrives at a whole second of its own.
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		case "reply":
		case "engine request":
			add(section.Name, formatRequests(s.engine.takeRequests()))
		default:
			t.Fatalf("the case has an unknown section, %q", section.Name)
		}
	}
	return played
}

// formatReply leaves out the headers that every reply has. A stream is as it was sent, and a JSON object
// gets a line for each key.
func formatReply(t *testing.T, response *http.Response) string {
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	isJSON := response.Header.Get("Content-Type") == "application/json; charset=utf-8"
	lines := []string{fmt.Sprint(response.StatusCode)}
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		if !slices.Contains([]string{"Date", "Content-Length", "X-Request-Id", "Request-Id"}, name) && (name != "Content-Type" || !isJSON) {
			lines = append(lines, name+": "+strings.Join(response.Header[name], ", "))
		}
	}
	body := string(data)
	if object := gjson.Parse(body); isJSON && object.IsObject() {
		require.True(t, json.Valid(data), body)
		var members []string
		for key, value := range object.ForEach {
			members = append(members, key.Raw+":"+value.Raw)
		}
		body = "{" + strings.Join(members, ",\n ") + "}"
	}
	return strings.Join(lines, "\n") + "\n\n" + body
}

// formatRequests has a line for each field that is set, except those that identify the request and its caller.
func formatRequests(requests []*sdk.Request) string {
	var all []string
	for _, r := range requests {
		shown := *r
		shown.ID, shown.Tenant, shown.CacheScope = "", "", ""
		all = append(all, strings.Join(formatFields("", reflect.ValueOf(shown)), "\n"))
	}
	return strings.Join(all, "\n\n")
}

func formatFields(path string, v reflect.Value) (lines []string) {
	switch _, isStringer := v.Interface().(fmt.Stringer); {
	case v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0:
	case v.Kind() == reflect.String || v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		lines = []string{fmt.Sprintf("%s = %#q", path, v)}
	case v.Kind() == reflect.Pointer:
		lines = formatFields(path, v.Elem())
	case v.Kind() == reflect.Struct && !isStringer:
		for field, value := range v.Fields() {
			lines = append(lines, formatFields(strings.TrimPrefix(path+"."+field.Name, "."), value)...)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Int32:
		for i := range v.Len() {
			lines = append(lines, formatFields(fmt.Sprintf("%s[%d]", path, i), v.Index(i))...)
		}
	case v.Kind() == reflect.Map:
		for key, value := range v.Seq2() {
			lines = append(lines, formatFields(fmt.Sprintf("%s[%v]", path, key), value)...)
		}
		slices.Sort(lines)
	default:
		lines = []string{fmt.Sprintf("%s = %v", path, v)}
	}
	return lines
}
