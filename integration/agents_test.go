//go:build full

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPythonAgents(t *testing.T) {
	t.Parallel()
	env := []string{
		"TACHO_TEST_ACTOR_URL=" + serveCanned(t, lampCues...).url,
		"TACHO_TEST_URL=" + onGGML.serve(t, "context=1024").url,
		// LiteLLM would download its price list.
		"LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True", "HOME=" + t.TempDir(),
	}
	t.Run("SDKs", func(t *testing.T) { pytest(t, virtualEnv(t, "sdks", "requirements.txt"), "test_agents.py", env...) })
	t.Run("LiteLLM", func(t *testing.T) {
		pytest(t, virtualEnv(t, "litellm", "requirements-litellm.txt"), "test_litellm.py", env...)
	})
}

var npmInstalling sync.Mutex

// npmPackages installs packages once, and returns the folder that holds their node_modules.
func npmPackages(t *testing.T, packages ...string) string {
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skip("this needs Node.js and npm")
	}
	npmInstalling.Lock()
	defer npmInstalling.Unlock()
	folder := inRepository(".cache", "npm", filepath.Base(packages[0]))
	if _, err := os.Stat(filepath.Join(folder, "package-lock.json")); err != nil {
		succeed(t, exec.CommandContext(t.Context(), "npm", append([]string{"install", "--silent", "--prefix", folder}, packages...)...))
	}
	return folder
}

func npmProgram(t *testing.T, pkg, program string) string {
	return filepath.Join(npmPackages(t, pkg), "node_modules", ".bin", program)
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

// runCodex returns what Codex says at the end of a task in that folder.
func runCodex(t *testing.T, s cannedServer, work string, args ...string) string {
	home := t.TempDir()
	writeFile(t, filepath.Join(home, "config.toml"), fmt.Sprintf(codexConfig, s.url))
	// Its own sandbox needs kernel features that containers lack. The scripts only read the test's files.
	codex := exec.CommandContext(t.Context(), npmProgram(t, "@openai/codex@0.177.3", "codex"),
		append([]string{"exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"}, args...)...)
	codex.Dir, codex.Env = work, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "CODEX_HOME=" + home}
	return succeed(t, codex)
}

func TestCodexCompletesAToolCall(t *testing.T) {
	t.Parallel()
	said := "<think>\nThe file will tell.\n</think>\n\n" + hermesCall("exec_command", `{"cmd": "cat jar.txt"}`)
	s := serveCanned(t, cannedReply{"quince jelly", "The jar holds quince."}, cannedReply{"<tool_response>", "The call failed."}, cannedReply{"", said})
	work := t.TempDir()
	writeFile(t, filepath.Join(work, "jar.txt"), "quince jelly")
	require.Contains(t, runCodex(t, s, work, "What is in the jar?"), "The jar holds quince.")
	require.Contains(t, s.lastPrompt(t), said, "the reasoning and the call come back as they were written")
	require.NotContains(t, s.log(), "[WARN]  request")
}

func TestCodexGoesOnAfterAnImage(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	red, _ := redAndBlueSquares(t)
	look := hermesCall("view_image", fmt.Sprintf(`{"path": %q}`, writeFile(t, filepath.Join(work, "jar.png"), string(red))))
	s := serveCanned(t, cannedReply{imageNote, "I cannot see it."}, cannedReply{"<tool_response>", "The call failed."}, cannedReply{"", look})
	require.Contains(t, runCodex(t, s, work, "What is in the jar?"), "I cannot see it.")
}

func TestCodexsAgentsTalk(t *testing.T) {
	t.Parallel()
	s := serveCanned(t,
		cannedReply{"Three jars.", "The helper found three."},
		cannedReply{"[Message from the agent /root]", "Three jars."},
		cannedReply{"<tool_response>", hermesCall("collaboration__wait_agent", "{}")},
		cannedReply{"", hermesCall("collaboration__spawn_agent", `{"task_name": "count", "message": "Count the jars.", "fork_turns": "none"}`)})
	require.Contains(t, runCodex(t, s, t.TempDir(), "--enable", "multi_agent_v2", "How many jars?"), "The helper found three.")
	require.NotContains(t, s.log(), "[WARN]  request")
}

func runClaudeCode(t *testing.T, s cannedServer, work string, args ...string) string {
	claude := exec.CommandContext(t.Context(), npmProgram(t, "@anthropic-ai/claude-code@2.1.358", "claude"), append([]string{"--print"}, args...)...)
	claude.Dir, claude.Env = work, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "ANTHROPIC_BASE_URL=" + s.url, "ANTHROPIC_AUTH_TOKEN=unused",
		"ANTHROPIC_MODEL=actor", "ANTHROPIC_DEFAULT_HAIKU_MODEL=actor", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
	return succeed(t, claude)
}

func TestClaudeCodeCompletesAToolCall(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	jar := writeFile(t, filepath.Join(work, "jar.txt"), "quince jelly")
	// Claude Code asks for thinking, so the prompt already has the opening tag.
	said := "The file will tell.\n</think>\n\n" + hermesCall("Read", fmt.Sprintf(`{"file_path": %q}`, jar))
	s := serveCanned(t, cannedReply{"quince jelly", "So.\n</think>The jar holds quince."}, cannedReply{"<tool_response>", "</think>The call failed."}, cannedReply{"", said})
	require.Contains(t, runClaudeCode(t, s, work, "What is in the jar?"), "The jar holds quince.")
	require.Contains(t, s.lastPrompt(t), said)
	require.NotContains(t, s.log(), "[WARN]  request")
}

func TestClaudeCodeGoesOnAfterAPDFAndAnImage(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	red, _ := redAndBlueSquares(t)
	read := func(name, content string) string {
		return "</think>" + hermesCall("Read", fmt.Sprintf(`{"file_path": %q}`, writeFile(t, filepath.Join(work, name), content)))
	}
	s := serveCanned(t, cannedReply{imageNote, "</think>I can read neither."}, cannedReply{fileNote, read("jar.png", string(red))},
		cannedReply{"<tool_response>", "</think>The call failed."}, cannedReply{"", read("jar.pdf", "%PDF-1.4\n%%EOF\n")})
	require.Contains(t, runClaudeCode(t, s, work, "What is in the jar?"), "I can read neither.")
	require.NotContains(t, s.log(), "[WARN]  request")
}

func TestClaudeCodeLearnsThatThereIsNoWebSearch(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"only its provider runs", "</think>I cannot search."}, cannedReply{"<tool_response>", "</think>It found something."},
		cannedReply{"When is high tide?", "</think>" + hermesCall("WebSearch", `{"query": "tides"}`)}, cannedReply{"", "</think>A guess."})
	require.Contains(t, runClaudeCode(t, s, t.TempDir(), "When is high tide?", "--allowedTools", "WebSearch"), "I cannot search.")
}

func TestVercelAISDKShowsAndKeepsReasoning(t *testing.T) {
	t.Parallel()
	said := "<think>\nThe shell will tell.\n</think>\n\n" + hermesCall("shell", `{"commands": ["ls"]}`) + "\n" +
		hermesCall("local_shell", `{"command": ["ls"]}`) + "\n" + hermesCall("apply_patch", `{"type": "update_file", "path": "a", "diff": "+b"}`)
	s := serveCanned(t, cannedReply{"<tool_response>", "Done."}, cannedReply{"", said})
	folder := npmPackages(t, "ai@6.0.347", "@ai-sdk/openai@3.0.141", "zod@4.6.7")
	for _, how := range [][]string{{"whole", "stored"}, {"whole", "unstored"}, {"streamed", "stored"}, {"streamed", "unstored"}} {
		node := exec.CommandContext(t.Context(), "node", append([]string{"--input-type=module", "-", s.url}, how...)...)
		node.Dir, node.Stdin = folder, strings.NewReader(readFile(t, inRepository("integration", "testdata", "ai-sdk.mjs")))
		require.JSONEq(t, `{"reasoning": "The shell will tell.", "text": "Done."}`, succeed(t, node), "%v", how)
		require.Contains(t, s.lastPrompt(t), "assistant\n"+said+"<|im_end|>", "%v", how)
		require.Regexp(t, `(?s)ran ls.*ran ls locally.*patched a with \+b`, s.lastPrompt(t), "%v", how)
	}
}
