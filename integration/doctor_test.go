package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDoctorLoadsTheRuntime(t *testing.T) {
	t.Parallel()
	ggufFile(t) // The runtime is installed by now.
	o := outcomeOf(t, tacho(t, "doctor"), "", "TACHO_DATA_DIR="+inRepository(".cache", "data"))
	require.Zero(t, o.code, o)
	for _, line := range []string{`hardware +\d+ CPUs`, `ggml +llama.cpp \S+ .* loads from`, `ggml +runs on `, `exl +runs on the CPU`, `upstream .* starts`} {
		require.Regexp(t, `(?m)^(ok|warn) +`+line, o.stdout)
	}
}

func TestDoctorDownloadsAndWritesNothing(t *testing.T) {
	t.Parallel()
	hub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Error("a request for", r.URL) }))
	defer hub.Close()
	home := t.TempDir()
	// An engine that no model uses stops nothing.
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), fmt.Sprintf(`
		model "far" { source = "org/repo" }
		model "near" { source = %q }
		engine "spare" { command = ["false"] }`, modelFolder(t)))
	o := outcomeOf(t, tacho(t, "doctor", "--config", config), "",
		"TACHO_DATA_DIR="+home+"/data", "HF_HOME="+home+"/hf", "HF_HUB_CACHE=", "HF_HUB_OFFLINE=0", "HF_ENDPOINT="+hub.URL, "TACHO_GGML_RUNTIME=")
	require.Zero(t, o.code, o)
	for _, line := range []string{`ok +model +far: org/repo is not downloaded`, `ok +model +near: ggml can serve`, `ok +ggml .* not installed yet`, `warn +spare `} {
		require.Regexp(t, `(?m)^`+line, o.stdout)
	}
	written, err := os.ReadDir(home)
	require.NoError(t, err)
	require.Empty(t, written)
}

func TestDoctorNamesEachFix(t *testing.T) {
	t.Parallel()
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), fmt.Sprintf(`
		model "gone" {
			source = "./gone.gguf"
			options { runtime = "nowhere" }
		}
		model "gpu" {
			engine  = "exl"
			source  = %q
			devices = ["cuda:99"]
		}`, modelFolder(t)))
	o := outcomeOf(t, tacho(t, "doctor", "--config", config), "", "TACHO_DATA_DIR="+config)
	require.Equal(t, 1, o.code)
	for _, line := range []string{`data .*not a directory`, `model +gone: .*no such file`, `ggml .*nowhere/libggml`, `exl +cuda:99`} {
		require.Regexp(t, `(?m)^FAIL +`+line+`.*\n +Fix: \w`, o.stdout)
	}

	o = outcomeOf(t, tacho(t, "doctor", "--config", writeFile(t, config, "listn = 1")), "")
	require.Equal(t, 1, o.code)
	require.Regexp(t, `(?m)^FAIL +config .*tacho.hcl:1: `, o.stdout)
}

func TestDoctorSaysWhatAFaultStops(t *testing.T) {
	t.Parallel()
	good := fmt.Sprintf("model \"good\" { source = %q }\n", modelFolder(t))
	const gone = "model \"gone\" { source = \"./gone.gguf\" }\n"
	for hcl, verdict := range map[string]string{
		good + gone: "stops gone, and no other model",
		good + "model \"odd\" { engine = \"odd\" }\nengine \"odd\" { command = [\"false\"] }":               "stops odd, and no other model",
		good + fmt.Sprintf("model \"own\" {\nsource = %q\noptions { runtime = \"no\" }\n}", modelFolder(t)): "stops own, and no other model",
		gone: "stops Tacho from serving",
	} {
		o := outcomeOf(t, tacho(t, "doctor"), "", "TACHO_DATA_DIR="+t.TempDir(), "TACHO_CONFIG="+writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))
		require.Equal(t, "what is marked FAIL "+verdict+"\n", o.stderr, o.stdout)
		require.Equal(t, 1, o.code)
	}
	o := outcomeOf(t, tacho(t, "doctor"), "", "TACHO_DATA_DIR="+t.TempDir(), "TACHO_SOURCE="+modelFolder(t))
	require.Regexp(t, `(?m)^ok +model .*ggml can serve`, o.stdout)
}

func TestDoctorSumsUpAFolderOfModels(t *testing.T) {
	t.Parallel()
	folder, model := t.TempDir(), runRandomModel(t, "plain")
	writeFile(t, folder+"/one.gguf", model)
	writeFile(t, folder+"/two.gguf", model)
	for i := range 300 {
		writeFile(t, fmt.Sprintf("%s/z%03d/broken%d.gguf", folder, i, i), "GGUF, and no more")
	}
	o := outcomeOf(t, tacho(t, "doctor"), "", "TACHO_DATA_DIR="+t.TempDir(), "TACHO_MODELS_DIR="+folder)
	require.Zero(t, o.code, o)
	require.Regexp(t, `(?m)^ok +found +302 models need no block, and \d+ of them cannot be served`, o.stdout)
	require.Len(t, captures(`(?m)^warn +found +(.*broken.*)`, o.stdout), 10)
}

func TestDoctorGivesAnEngineOnlyItsOwnSharedOptions(t *testing.T) {
	t.Parallel()
	hcl := fmt.Sprintf("model_defaults {\noptions { flash_attention = false }\n}\nmodel \"a\" { source = %q }\nmodel \"b\" {%s}\n",
		modelFolder(t), onEXL.keys(modelFolder(t)))
	o := outcomeOf(t, tacho(t, "doctor"), "", "TACHO_DATA_DIR="+t.TempDir(), "TACHO_CONFIG="+writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))
	require.Zero(t, o.code, o)
	require.Regexp(t, `(?m)^ok +model +b: .*exl can serve`, o.stdout)
}
