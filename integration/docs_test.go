package integration

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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

// anchors returns the anchors that GitHub makes of a page's headings.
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

// optionRows returns the Default cell of each option in the tables under a page's heading Options.
func optionRows(t *testing.T, page string) map[string]string {
	_, section, found := strings.Cut(readFile(t, page), "\n## Options\n")
	require.True(t, found, "%s has no heading Options", page)
	section, _, _ = strings.Cut(section, "\n## ")
	rows := map[string]string{}
	for _, row := range captures("(?m)^\\| (`.*)", section) {
		cells := strings.Split(row, "|")
		for _, name := range captures("`(\\w+)`", cells[0]) {
			require.NotContains(t, rows, name, "an option has one row")
			rows[name] = strings.TrimSpace(cells[1])
		}
	}
	return rows
}

func TestTheManualListsEachEnginesOptions(t *testing.T) {
	t.Parallel()
	listing := "\n" + succeed(t, tacho(t, "plugin", "list"))
	// A default that is one word or number is a value. Any other is a description, which each side words in its own way.
	declaredValue := regexp.MustCompile(`Default:? (\w+)\.`)
	documentedValue := regexp.MustCompile("^(?:`\"?(\\w+)\"?`|(\\d+))$")
	for _, engine := range []string{"ggml", "exl", "upstream"} {
		t.Run(engine, func(t *testing.T) {
			schema := captures(`\n`+engine+` .*\n.*\n  options:\n((?:    .*\n)+)`, listing)
			require.Len(t, schema, 1, listing)
			rows := optionRows(t, inRepository("docs", "reference", engine+".md"))
			require.ElementsMatch(t, captures(`(?m)^ +(\w+)`, schema[0]), slices.Collect(maps.Keys(rows)))

			for line := range strings.Lines(schema[0]) {
				name, declared := strings.Fields(line)[0], declaredValue.FindStringSubmatch(line)
				if declared != nil {
					assert.Contains(t, strings.ToLower(rows[name]), strings.ToLower(declared[1]), name)
				}
				if value := documentedValue.FindStringSubmatch(rows[name]); value != nil {
					assert.Regexp(t, `Default:? `+value[1]+value[2]+`\b`, line)
				}
			}
		})
	}
}

func TestTheManualsContentsListEveryPage(t *testing.T) {
	t.Parallel()
	contents := readFile(t, inRepository("docs", "README.md"))
	for _, page := range manual(t) {
		if name, ok := strings.CutPrefix(page, inRepository("docs")+"/"); ok && name != "README.md" {
			assert.Contains(t, contents, "]("+name+")")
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

	// third-party-engine.hcl is left out, as it names an engine that is not part of Tacho.
	for _, name := range []string{"minimal.hcl", "several-models.hcl", "shared-server.hcl", "upstream.hcl"} {
		t.Run(name, func(t *testing.T) { check(t, inRepository("configs", name)) })
	}
	for _, page := range manual(t) {
		for _, block := range captures("(?s)```hcl\n(.*?)```", readFile(t, page)) {
			if strings.HasPrefix(block, "engine ") {
				continue // This names such an engine too.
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
				continue // These need an adapter, or a code model.
			}
			succeed(t, exec.Command("bash", "-eo", "pipefail", "-c", here.Replace(block)))
			ran++
		}
	}
	require.GreaterOrEqual(t, ran, 5)
}
