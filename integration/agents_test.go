//go:build full

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPythonAgents(t *testing.T) {
	t.Parallel()
	env := []string{
		"TACHO_TEST_ACTOR_URL=" + serveActor(t, lampCues...).url,
		"TACHO_TEST_URL=" + onGGML.serve(t, "context=1024").url,
		// LiteLLM would download its price list.
		"LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True", "HOME=" + t.TempDir(),
	}
	t.Run("SDKs", func(t *testing.T) { pytest(t, virtualEnv(t, "sdks", "requirements.txt"), "test_agents.py", env...) })
	t.Run("LiteLLM", func(t *testing.T) {
		pytest(t, virtualEnv(t, "litellm", "requirements-litellm.txt"), "test_litellm.py", env...)
	})
}

// npmProgram installs a package once, and returns one of its programs.
func npmProgram(t *testing.T, pkg, program string) string {
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skip("this needs Node.js and npm")
	}
	folder := inRepository(".cache", "npm", filepath.Base(pkg))
	path := filepath.Join(folder, "node_modules", ".bin", program)
	if _, err := os.Stat(path); err != nil {
		succeed(t, exec.CommandContext(t.Context(), "npm", "install", "--silent", "--prefix", folder, pkg))
	}
	return path
}

const codexConfig = `
model = "actor"
model_provider = "tacho"
check_for_update_on_startup = false
analytics = { enabled = false }
feedback = { enabled = false }
features = { plugins = false, apps = false }

[model_providers.tacho]
name = "Tacho"
base_url = "%s/v1"
wire_api = "responses"
`

func TestCodexCompletesAToolCall(t *testing.T) {
	t.Parallel()
	said := "<think>\nThe file will tell.\n</think>\n\n" + hermesCall("exec_command", `{"cmd": "cat jar.txt"}`)
	s := serveActor(t, cue{"quince jelly", "The jar holds quince."}, cue{"<tool_response>", "The call failed."}, cue{"", said})
	home, work := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(home, "config.toml"), fmt.Sprintf(codexConfig, s.url))
	writeFile(t, filepath.Join(work, "jar.txt"), "quince jelly")
	// Its own sandbox needs kernel features that containers lack. The script's one command reads the test's file.
	codex := exec.CommandContext(t.Context(), npmProgram(t, "@openai/codex@0.177.3", "codex"),
		"exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "What is in the jar?")
	codex.Dir, codex.Env = work, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "CODEX_HOME=" + home}
	require.Contains(t, succeed(t, codex), "The jar holds quince.")
	require.Contains(t, s.lastPrompt(t), said, "the reasoning and the call come back as they were written")
	require.NotContains(t, s.log(), "[WARN]  request")
}

func TestClaudeCodeCompletesAToolCall(t *testing.T) {
	t.Parallel()
	home, work := t.TempDir(), t.TempDir()
	jar := writeFile(t, filepath.Join(work, "jar.txt"), "quince jelly")
	// It asks for thinking, so the prompt opens it.
	said := "The file will tell.\n</think>\n\n" + hermesCall("Read", fmt.Sprintf(`{"file_path": %q}`, jar))
	s := serveActor(t, cue{"quince jelly", "So.\n</think>The jar holds quince."}, cue{"<tool_response>", "</think>The call failed."}, cue{"", said})
	claude := exec.CommandContext(t.Context(), npmProgram(t, "@anthropic-ai/claude-code@2.1.358", "claude"), "--print", "What is in the jar?")
	claude.Dir, claude.Env = work, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "ANTHROPIC_BASE_URL=" + s.url, "ANTHROPIC_AUTH_TOKEN=unused",
		"ANTHROPIC_MODEL=actor", "ANTHROPIC_DEFAULT_HAIKU_MODEL=actor", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
	require.Contains(t, succeed(t, claude), "The jar holds quince.")
	require.Contains(t, s.lastPrompt(t), said)
	require.NotContains(t, s.log(), "[WARN]  request")
}
