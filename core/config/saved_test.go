package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tacho/tacho/sdk"
)

func TestEncodings(t *testing.T) {
	const text = "# Modèles\nmodel \"é\" {\n  source = \"模型.gguf\"\n}\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	variants := []string{text, crlf, strings.ReplaceAll(text, "\n", "\r"), "\ufeff" + text}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		require.NoError(t, err)
		variants = append(variants, encoded)
	}
	for _, variant := range variants {
		c := load(t, Options{File: write(t, variant)})
		require.Equal(t, map[string]Model{"é": {Source: "模型.gguf"}}, c.Models)
	}

	_, err := Load(faked(Options{File: write(t, "model \"a\" { source = \"mod\xe8le.gguf\" }")}))
	require.ErrorContains(t, err, "UTF-8", "Latin-1 must not be misread")
}

// An e and a separate accent, as macOS spells it in a file's name.
const decomposed = "cafe\u0301"

func TestAccentsStayAsWritten(t *testing.T) {
	file := write(t, strings.ReplaceAll(`
		default_model = "NAME"
		data_dir      = "${env("ROOT")}/data"
		key "k" { secret = file("NAME.key") }
		model "NAME" {
			source  = "./NAME.gguf"
			aliases = ["NAME 2"]
		}
		model "other" { source = "./caf\u00e9.gguf" }`, "NAME", decomposed))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(file), decomposed+".key"), []byte("\uFEFF"+decomposed+"\r\n"), 0o600))
	c := load(t, Options{File: file, Environ: []string{"ROOT=/" + decomposed}})
	require.Equal(t, decomposed, c.DefaultModel)
	require.Equal(t, "/"+decomposed+"/data", c.DataDir)
	require.Equal(t, decomposed, c.Keys["k"].Secret)
	require.Equal(t, Model{Source: "./" + decomposed + ".gguf", Aliases: []string{decomposed + " 2"}}, c.Models[decomposed])
	require.Equal(t, "./caf\u00e9.gguf", c.Models["other"].Source)
}

func TestHomeInEveryPath(t *testing.T) {
	home := filepath.Dir(write(t, `
		key "k" { secret = file("~/k.key") }
		engine "mine" { command = ["~/bin/python", "~/engine.py", "a/b", "~5"] }
		model "a" {
			source        = "org/a"
			chat_template = "~/a.jinja"
			options { runtime = "~/llama" }
		}`))
	require.NoError(t, os.WriteFile(filepath.Join(home, "k.key"), []byte("hush \n \n"), 0o600))
	c := load(t, Options{File: "~/tacho.hcl", Environ: []string{"HOME=" + home, "TACHO_DATA_DIR=~/data"}})
	require.Equal(t, home+"/data", c.DataDir)
	require.Equal(t, "hush", c.Keys["k"].Secret)
	require.Equal(t, []string{home + "/bin/python", home + "/engine.py", "a/b", "~5"}, c.Engines["mine"].Command)
	require.Equal(t, home+"/a.jinja", c.Models["a"].ChatTemplate)
	require.Equal(t, sdk.Values{"runtime": home + "/llama"}, c.Models["a"].Options)
}

func TestBrokenLinkIsNamed(t *testing.T) {
	link := filepath.Join(t.TempDir(), "tacho.hcl")
	require.NoError(t, os.Symlink("../gone.hcl", link))
	_, err := Load(faked(Options{File: link}))
	require.ErrorContains(t, err, "it is a symbolic link to ../gone.hcl, which is missing")
}
