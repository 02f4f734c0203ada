package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseSource(t *testing.T) {
	base := t.TempDir()
	t.Setenv("HOME", "/home/user")
	for _, dir := range []string{"models/small", "odd:name"} {
		require.NoError(t, os.MkdirAll(filepath.Join(base, dir), 0o755))
	}
	for text, want := range map[string]Source{
		"org/repo":                    {Repo: "org/repo"},
		"org/Repo-1.5B:q4_k_m":        {Repo: "org/Repo-1.5B", Type: "Q4_K_M"},
		"org/repo@4.0bpw":             {Repo: "org/repo", Revision: "4.0bpw"},
		"org/repo@refs/pr/1:Q8_0":     {Repo: "org/repo", Revision: "refs/pr/1", Type: "Q8_0"},
		"org/repo:UD-Q4_K_XL@dev":     {Repo: "org/repo", Revision: "dev", Type: "UD-Q4_K_XL"},
		"org/repo:latest":             {Repo: "org/repo"},
		"org/repo:iq4_xs-4.19bpw":     {Repo: "org/repo", Type: "IQ4_XS-4.19BPW"},
		"org/repo:m-q4_0.gguf":        {Repo: "org/repo", File: "m-q4_0.gguf"},
		"org/repo@dev:MTP/mtp-m.GGUF": {Repo: "org/repo", Revision: "dev", File: "MTP/mtp-m.GGUF"},
		"org/repo:m.gguf@dev":         {Repo: "org/repo", Revision: "dev", File: "m.gguf"},
		"models/small:m.gguf":         {Path: base + "/models/small/m.gguf"},
		"./at 10:30.gguf":             {Path: base + "/at 10:30.gguf"},
		"models/small":                {Path: base + "/models/small"},
		"models/small:f16":            {Path: base + "/models/small", Type: "F16"},
		"models/small/:f16":           {Path: base + "/models/small", Type: "F16"},
		"odd:name":                    {Path: base + "/odd:name"},
		"./missing:Q4_0":              {Path: base + "/missing", Type: "Q4_0"},
		"models/missing.gguf":         {Path: base + "/models/missing.gguf"},
		"missing":                     {Path: base + "/missing"},
		"a/b/c":                       {Path: base + "/a/b/c"},
		"../x":                        {Path: filepath.Dir(base) + "/x"},
		"/srv/m":                      {Path: "/srv/m"},
		"~/m":                         {Path: "/home/user/m"},
	} {
		got, err := ParseSource(text, base)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
		again, err := ParseSource(got.String(), base)
		require.NoError(t, err, text)
		require.Equal(t, want, again, text)
	}
	for _, text := range []string{"", "org/repo:", "org/repo@", "org/repo:A:B", "org/repo@a@b", "org/repo@../../../../x/y", "org/repo:../m.gguf"} {
		_, err := ParseSource(text, filepath.Join(base, "a/b/c/d"))
		require.Error(t, err, text)
	}
}

func TestParseAddress(t *testing.T) {
	t.Setenv("HF_ENDPOINT", "https://mirror.example/hub/")
	const page = "https://huggingface.co/org/repo"
	for text, want := range map[string]string{
		"hf.co/org/repo":                                     "org/repo",
		"hf.co/org/repo:latest":                              "org/repo",
		"hf.co/org/repo:ud-q4_k_xl":                          "org/repo:UD-Q4_K_XL",
		"hf.co/org/repo:m-IQ3_M.gguf":                        "org/repo:m-IQ3_M.gguf",
		"HuggingFace.co/org/repo:Q8_0":                       "org/repo:Q8_0",
		"huggingface.co/org/repo/m.gguf":                     "org/repo:m.gguf",
		"http://www.huggingface.co/org/repo.git":             "org/repo",
		"https://mirror.example/hub/org/repo/tree/dev":       "org/repo@dev",
		" " + page + "/ ":                                    "org/repo",
		page + "?local-app=llama.cpp#usage":                  "org/repo",
		page + "/discussions/3":                              "org/repo",
		page + "/tree/main/":                                 "org/repo",
		page + "/tree/4.0bpw":                                "org/repo@4.0bpw",
		page + "/tree/main/UD-Q4_K_XL":                       "org/repo:UD-Q4_K_XL/",
		page + "/tree/refs%2Fpr%2F1":                         "org/repo@refs/pr/1",
		page + "/blob/refs/pr/1/m.gguf":                      "org/repo@refs/pr/1:m.gguf",
		page + "/blob/main/config.json":                      "org/repo",
		page + "/blob/main/Q8_0/m%20%231+%40b.gguf":          "org/repo:Q8_0/m #1+@b.gguf",
		page + "/resolve/a%2Fb/m.gguf?download=true":         "org/repo@a/b:m.gguf",
		page + "?show_file_info=Q8_0%2Fm.gguf":               "org/repo:Q8_0/m.gguf",
		page + "/tree/dev/Q8_0?show_file_info=Q8_0%2Fm.gguf": "org/repo@dev:Q8_0/m.gguf",
		page + "?show_file_info=model.safetensors":           "org/repo",
	} {
		got, err := ParseSource(text, t.TempDir())
		require.NoError(t, err, text)
		require.Equal(t, want, got.String(), text)
		again, err := ParseSource(want, t.TempDir())
		require.NoError(t, err, text)
		require.Equal(t, got, again, text)
	}
	for text, message := range map[string]string{
		"https://example.com/org/repo/m.gguf":      "is not Hugging Face: download the file",
		"hf.co/org":                                "not a model's page",
		"https://huggingface.co/datasets/org/repo": "not a model's page",
		"hf.co/../repo":                            "not of the form",
		page + "/tree/..%2F..%2Fx":                 "not the name of a branch",
		page + "/blob/main/../m.gguf":              "not the name of a file",
		page + "/blob/main/100%.gguf":              "invalid URL escape",
	} {
		_, err := ParseSource(text, t.TempDir())
		require.ErrorContains(t, err, message, text)
	}
}

func TestSourcesAsPeopleTypeThem(t *testing.T) {
	base := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(base, "models", "spaced "), 0o755))
	for text, want := range map[string]string{
		"hf://org/repo":                         "org/repo",
		"hf://org/repo:q8_0":                    "org/repo:Q8_0",
		"hf://org/repo@dev/Q8_0/m.gguf":         "org/repo@dev:Q8_0/m.gguf",
		"org/repo/":                             "org/repo",
		"org/repo/Q8_0/m.gguf":                  "org/repo:Q8_0/m.gguf",
		" org/repo:Q8_0 ":                       "org/repo:Q8_0",
		"org/repo:m.gguf.":                      "org/repo:m.gguf",
		"hf.co/org/repo/blob/main/m-Q8_0.gguf.": "org/repo:m-Q8_0.gguf",
		" ./m.gguf ":                            base + "/m.gguf",
		"models/spaced ":                        base + "/models/spaced ",
		"models/gone/":                          base + "/models/gone",
		"models/gone/m.gguf":                    base + "/models/gone/m.gguf",
	} {
		got, err := ParseSource(text, base)
		require.NoError(t, err, text)
		require.Equal(t, want, got.String(), text)
	}
}

func TestNoOtherFileThanTheOneNamed(t *testing.T) {
	for _, start := range []string{"hf.co/org/repo/resolve/main/", "hf.co/org/repo/", "hf.co/org/repo?show_file_info="} {
		for file, message := range map[string]string{
			"m.Q4_K_M.gguf.part1of2": "join them", "m.Q8_0.llamafile": "write org/repo", "m-Q8_0.ggu": "write org/repo", "Q8_0": "write org/repo",
		} {
			_, err := ParseSource(start+file, t.TempDir())
			require.ErrorContains(t, err, message, start+file)
		}
	}
	_, err := ParseSource("org/repo:m.gguf.part2of2", t.TempDir())
	require.ErrorContains(t, err, "join them")

	m := newMockHub(t)
	m.push("main", named("m.Q2_K.gguf m.Q4_K_M.gguf.part1of2 m.Q4_K_M.gguf.part2of2"))
	m.push("only", named("m.imatrix.gguf m.Q4_K_M.gguf.part1of2 m.Q4_K_M.gguf.part2of2"))
	for _, rest := range []string{":Q4_K_M", ":m.Q4_K_M.gguf", "@only"} {
		requireFails(t, testRepo+rest, "cat m.Q4_K_M.gguf.part* > m.Q4_K_M.gguf")
	}
}
