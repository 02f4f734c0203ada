package checkpoint_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/sdk"
)

func folderOf(t *testing.T, dir, names string) string {
	for name := range strings.FieldsSeq(names) {
		put(t, dir, name, smallGGUF(t, nil))
	}
	return dir
}

func TestAFolderGivesWhatItsRepositoryWould(t *testing.T) {
	dir := folderOf(t, t.TempDir(), "m-Q4_K_S.gguf m-UD-Q2_K_XL.gguf Q8_0/m-Q8_0.gguf eagle3-m-Q8_0.gguf MTP/m-Q4_K_M-MTP.gguf imatrix_unsloth.gguf")
	for typ, want := range map[string]string{"": "m-Q4_K_S.gguf", "Q8_0": "Q8_0/m-Q8_0.gguf", "Q2_K_XL": "m-UD-Q2_K_XL.gguf"} {
		path, _ := prepare(t, sdk.Source{Path: dir, Type: typ}, t.TempDir())
		require.Equal(t, filepath.Join(dir, want), path)
	}
	requireRefused(t, sdk.Source{Path: dir, Type: "Q4_K_M"}, sdk.Invalid, "no GGUF file of type Q4_K_M")
	inspect(t, sdk.Source{Path: filepath.Join(dir, "eagle3-m-Q8_0.gguf")})

	folderOf(t, dir, "other-Q4_K_M.gguf")
	requireRefused(t, sdk.Source{Path: dir}, sdk.Invalid, "ambiguous", "m-Q4_K_S.gguf", "other-Q4_K_M.gguf")
	requireRefused(t, sdk.Source{Path: folderOf(t, t.TempDir(), "mtp-m-Q8_0.gguf")}, sdk.Invalid, "only side files", "mtp-m-Q8_0.gguf")

	broken := filepath.Join(t.TempDir(), "m.gguf")
	require.NoError(t, os.Symlink("gone", broken))
	requireRefused(t, sdk.Source{Path: filepath.Dir(broken)}, sdk.Invalid, broken)
}

func TestProjectorOfAFolder(t *testing.T) {
	for names, want := range map[string]string{
		"m.gguf mmproj-BF16.gguf mmproj-F16.gguf mmproj-F32.gguf": "mmproj-F16.gguf",
		"m.gguf mmproj-a-F16.gguf mmproj-b-F16.gguf":              "",
		"Q8_0/m.gguf Q8_0/mmproj-Q8_0.gguf mmproj-F16.gguf":       "Q8_0/mmproj-Q8_0.gguf",
		"m.gguf other/mmproj-F16.gguf":                            "",
	} {
		dir := folderOf(t, t.TempDir(), names)
		require.Equal(t, want, strings.TrimPrefix(checkpoint.Projector(sdk.Source{Path: dir}), dir+"/"), names)
	}
	dir := folderOf(t, filepath.Join(t.TempDir(), "snapshots", "abc"), "a/b/m.gguf mmproj-BF16.gguf mmproj-model-f16.gguf")
	require.Equal(t, dir+"/mmproj-model-f16.gguf", checkpoint.Projector(sdk.Source{Path: dir + "/a/b/m.gguf", Revision: "abc"}))
}

func TestDownloadedSafetensorsStayTheModel(t *testing.T) {
	dir := folderOf(t, newTiny(t).write(t), "m-Q4_0.gguf")
	require.Equal(t, "llama", inspect(t, sdk.Source{Path: dir, Revision: "abc"}).Arch)
}

func TestTheHeadAboveAWeightTypesFolder(t *testing.T) {
	dir := folderOf(t, t.TempDir(), "Q8_0/m-Q8_0.gguf other/m-Q8_0.gguf MTP/mtp-m-Q8_0.gguf")
	require.Equal(t, filepath.Join(dir, "MTP/mtp-m-Q8_0.gguf"), checkpoint.HeadFile(sdk.Source{Path: filepath.Join(dir, "Q8_0/m-Q8_0.gguf")}))
	require.Empty(t, checkpoint.HeadFile(sdk.Source{Path: filepath.Join(dir, "other/m-Q8_0.gguf")}))
}
