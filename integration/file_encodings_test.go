package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func asNotepadSaves(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

// resavedFolder links a model's weights into a new folder, beside its JSON files as Windows would save them.
func resavedFolder(t *testing.T, folder, resaved string) {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(resaved, 0o700))
	for _, entry := range entries {
		from, to := filepath.Join(folder, entry.Name()), filepath.Join(resaved, entry.Name())
		switch {
		case entry.Name() == "tokenizer_config.json":
			text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(readFile(t, from))
			require.NoError(t, err)
			writeFile(t, to, text)
		case filepath.Ext(to) == ".json":
			writeFile(t, to, asNotepadSaves(readFile(t, from)))
		default:
			require.NoError(t, os.Symlink(from, to))
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"ggml", "exl"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			// The accent is a character of its own, as in a name that was typed on macOS.
			const folder = "mode\u0300les 模型"
			home, clean := t.TempDir(), tinyFolder(t, engine)
			resavedFolder(t, clean, filepath.Join(home, folder))
			resavedFolder(t, clean, filepath.Join(home, "broken"))
			require.NoError(t, os.Remove(home+"/broken/tokenizer_config.json"))
			require.NoError(t, os.Symlink("../blobs/1", home+"/broken/tokenizer_config.json"))
			writeFile(t, home+"/team.key", asNotepadSaves("hush\n"))
			hcl := "key \"k\" {\nsecret = file(\"~/team.key\")\nadmin = true\n}\n"
			for name, source := range map[string]string{"clean": clean, "saved": "~/" + folder, "broken": "~/broken"} {
				hcl += fmt.Sprintf("model %q {\nsource = \"%s\"\ncontext = 256\noptions { threads = 1 }\n}\n", name, source)
			}
			writeFile(t, home+"/tacho.hcl", asNotepadSaves(hcl))
			cmd := tacho(t, "serve", "--config=~/tacho.hcl")
			cmd.Env = append(cmd.Env, "HOME="+home)
			s := spawn(t, cmd).stopWithTest(t).listening(t)

			ask := func(model string) apiReply {
				return s.post(t, chatRoute, object{"model": model, "messages": user("Café?"), "max_tokens": 8, "temperature": 0}, "X-Api-Key", "hush")
			}
			want, got := ask("clean"), ask("saved")
			require.NotEmpty(t, want.content(0), want.text)
			require.Equal(t, want.content(0), got.content(0), got.text)
			require.Equal(t, want.count(t, "usage.prompt_tokens"), got.count(t, "usage.prompt_tokens"))
			require.Contains(t, ask("broken").text, "tokenizer_config.json: missing: a symbolic link to ../blobs/1")
		})
	}
}

func TestHomeInFlagsAndVariables(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	writeFile(t, home+"/empty.txt", "")
	for want, args := range map[string][]string{
		home + "/empty.txt is empty": {"eval", modelFolder(t), "--text=~/empty.txt"},
		home + "/clone: no such":     {"plugin", "new", "mine", "--sdk=~/clone"},
		home + "/llama/libggml":      {"doctor"},
		home + "/server":             {"serve", "--engine", "upstream", "--set", "options.command=~/server,{port}"},
		home + "/empty.txt":          {"quantize", tinyFolder(t, "ggml"), "--bits=4", "--out=~/empty.txt"},
	} {
		o := outcomeOf(t, tacho(t, args...), "", "HOME="+home, "TACHO_GGML_RUNTIME=~/llama")
		require.Contains(t, o.stdout+o.stderr, want)
	}
}

func TestPEMFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "clé.pem")
	client := issueCertificate(t, file)
	// Each block was a file of its own.
	writeFile(t, file, asNotepadSaves(strings.ReplaceAll(readFile(t, file), "\n-----BEGIN", "\n\uFEFF-----BEGIN")))
	s := serveConfig(t, scriptedModel(t)+fmt.Sprintf("tls {\n cert = %q\n key = %[1]q\n}", file))
	s.client = client
	require.Equal(t, "a", s.ok(t, chatRoute, say("a")).content(0))
}
