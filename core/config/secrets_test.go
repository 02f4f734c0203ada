package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEmptySecretDoesNotOpenTheServer(t *testing.T) {
	o := Options{Source: "org/m", Environ: []string{"TACHO_KEY__MAIN__SECRET="}}
	_, err := Load(faked(o))
	require.ErrorContains(t, err, "TACHO_KEY__MAIN__SECRET: it is empty")
	o.Set = []string{"allow_keyless=true"}
	require.Empty(t, load(t, o).Keys)
}

func TestSecretVariables(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "key"), []byte("from-a-file\n"), 0o600))
	file := write(t, fmt.Sprintf(`
		model "m" {
			source  = "m.gguf"
			context = env("CONTEXT")
		}
		key "whole" { secret = env("WHOLE") }
		key "built" { secret = "sk-512-${env("PART")}" }
		key "filed" { secret = file("${env("FOLDER")}/key") }
		key "hashed" { sha256 = "%x" }`, sha256.Sum256([]byte("only-hashed"))))
	c := load(t, Options{File: file, Environ: []string{
		"WHOLE=whole-secret", "PART=tail", "COPY=from-a-file", "TACHO_API_KEY=only-hashed", "TACHO_KEY__MORE__SECRET=more",
		"CONTEXT=512", "FOLDER=" + folder, "EMPTY=", "OTHER=secret", "HEADER=Bearer whole-secret", "SHORT=more or less",
	}})
	require.Equal(t, []string{"COPY", "HEADER", "PART", "TACHO_API_KEY", "TACHO_KEY__MORE__SECRET", "WHOLE"}, c.SecretVariables)
}
