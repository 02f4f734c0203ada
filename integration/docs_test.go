package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func manual(t *testing.T) []string {
	pages, _ := filepath.Glob(inRepository("docs", "*.md"))
	nested, _ := filepath.Glob(inRepository("docs", "*", "*.md"))
	require.NotEmpty(t, pages)
	return append(append(pages, nested...), inRepository("README.md"), inRepository("ARCHITECTURE.md"))
}

func withoutCodeBlocks(t *testing.T, page string) string {
	return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(readFile(t, page), "")
}

// anchors spells a page's headings as GitHub does.
func anchors(t *testing.T, page string) (found []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN_ -]`)
	for _, heading := range captures(`(?m)^#+ (.*)`, withoutCodeBlocks(t, page)) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return found
}

func TestLinksInTheManual(t *testing.T) {
	t.Parallel()
	for _, page := range manual(t) {
		for _, link := range captures(`\]\(([^):]+)\)`, withoutCodeBlocks(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, link)
			}
		}
	}
}

func TestExampleConfigsPassTheCheck(t *testing.T) {
	t.Parallel()
	// The examples name these files. An upstream's command must exist, though a check does not run it.
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "ops.key"), "ops")
	writeFile(t, filepath.Join(dir, "tacho.key"), "scraper")
	issueCertificate(t, filepath.Join(dir, "fullchain.pem"))
	require.NoError(t, os.Symlink("fullchain.pem", filepath.Join(dir, "privkey.pem")))
	require.NoError(t, os.Symlink(inRepository("bin", "tacho"), filepath.Join(dir, "llama-server")))
	check := func(t *testing.T, file string) {
		cmd := tacho(t, "check", "--config", file)
		cmd.Env = append(cmd.Env, "PATH="+dir, "TEAM_KEY=team", "CI_KEY=ci", "OPS_KEY=ops")
		succeed(t, cmd)
	}

	// third-party-engine.hcl names an engine that the reader brings.
	for _, name := range []string{"minimal.hcl", "several-models.hcl", "shared-server.hcl", "upstream.hcl"} {
		t.Run(name, func(t *testing.T) { check(t, inRepository("configs", name)) })
	}
	for _, page := range manual(t) {
		for _, block := range captures("(?s)```hcl\n(.*?)```", readFile(t, page)) {
			if strings.HasPrefix(block, "engine ") {
				continue // The reader brings this engine too.
			}
			if !strings.Contains(block, `model "`) {
				block += `model "coder" { source = "org/coder" }`
			}
			block = strings.ReplaceAll(block, "/etc/tacho", dir)
			t.Run(filepath.Base(page), func(t *testing.T) { check(t, writeFile(t, filepath.Join(dir, "tacho.hcl"), block)) })
		}
	}
}

func TestExampleRequestsRun(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the manual's requests need", program)
		}
	}
	s, ran := onGGML.serve(t, "context=512", "defaults.max_tokens=8"), 0
	address := strings.TrimPrefix(s.url, "http://")
	here := strings.NewReplacer("127.0.0.1:8080", address, "localhost:8080", address, "curl ", "curl --noproxy '*' --fail-with-body ")
	for _, page := range manual(t) {
		for _, block := range captures("(?s)```sh\n(\\s*(?:id=\\$\\()?curl .*?)```", readFile(t, page)) {
			if strings.Contains(block, "lora") || strings.Contains(block, "/infill") {
				continue // The reader brings the adapter, or the code model.
			}
			succeed(t, exec.Command("bash", "-eo", "pipefail", "-c", here.Replace(block)))
			ran++
		}
	}
	require.GreaterOrEqual(t, ran, 5)
}
