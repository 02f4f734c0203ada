package integration

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tacho prepares the binary to run with none of the developer's own settings.
func tacho(t *testing.T, args ...string) *exec.Cmd {
	modelFolder(t)
	require.NoError(t, watchSources())
	cmd := exec.Command(inRepository("bin", "tacho"), args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "TACHO_") || strings.HasPrefix(variable, "TACHO_GGML_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+inRepository(".cache", "data"), "TACHO_LISTEN=127.0.0.1:0", "HF_HUB_OFFLINE=1")
	return cmd
}

// outcome is a finished command's output and exit code.
type outcome struct {
	stdout, stderr string
	code           int
}

func outcomeOf(t *testing.T, cmd *exec.Cmd, stdin string, variables ...string) outcome {
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = strings.NewReader(stdin), &stdout, &stderr, append(cmd.Environ(), variables...)
	err := cmd.Run()
	require.NotNil(t, cmd.ProcessState, err)
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func inFolder(dir string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = dir
	return cmd
}

// exitWith runs a command that must end with that code, and returns all that it printed.
func exitWith(t *testing.T, code int, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	require.Equal(t, code, cmd.ProcessState.ExitCode(), "%v:\n%s", cmd.Args, output)
	return string(output)
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	return exitWith(t, 0, cmd)
}

// failure runs a command of tacho's that must exit with 1.
func failure(t *testing.T, args ...string) string {
	t.Helper()
	return exitWith(t, 1, tacho(t, args...))
}
