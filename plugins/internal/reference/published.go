package reference

import (
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata/published.json
var published []byte

// Published returns trained models, each named by its repository and commit. Writing one downloads it, with the
// binary that make build leaves.
func Published(t testing.TB) []Model {
	t.Helper()
	var file struct{ Models []Model }
	require.NoError(t, json.Unmarshal(published, &file))
	for i, m := range file.Models {
		file.Models[i].Write = func(t testing.TB) string { return pull(t, m.Name) }
	}
	return file.Models
}

func pull(t testing.TB, repo string) (dir string) {
	_, here, _, _ := runtime.Caller(0)
	cmd := exec.Command(filepath.Join(filepath.Dir(here), "../../../bin/tacho"), "pull", repo)
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(printed))
}
