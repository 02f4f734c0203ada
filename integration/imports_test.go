package integration

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func goList(t *testing.T, args ...string) string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir = inRepository()
	output, err := cmd.Output()
	require.NoError(t, err)
	return strings.ReplaceAll(string(output), "github.com/tacho/tacho/", "./")
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	imports := goList(t, "-f", `{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}`, "./...")
	require.Contains(t, imports, "./api ./core/infer\n")
	for _, rule := range []struct{ why, forbidden, except string }{
		{
			"engine authors depend on sdk, so it brings only the transport", `^\./sdk\S* \S*\.`,
			` (\./sdk|github.com/hashicorp/go-(plugin|hclog)|google.golang.org/(grpc|protobuf))`,
		},
		{"only core/cmd wires the API in", ` \./api`, `^\./(api|core/cmd)`},
		{"the pipeline knows no web framework", ` github.com/gin-gonic`, `^\./api`},
		{"every package reads the config, so it knows no template", `^\./core/config \./core/(chat|parse)`, `^$`},
		{"the server does not stand on its commands", ` \./core/cmd`, `^\./core/cmd`},
		{"SQLite is slow to compile, and only the history needs it", ` (modernc.org/sqlite|\./core/history)`, `^\./(api|core/cmd|core/history)`},
		{"the server reaches engines only through the protocol", ` \./plugins`, `^\./plugins`},
		{"our engines are written as anyone's are", `^\./plugins\S* \./(core|api)`, `^$`},
		{"one place reads models' files", ` github.com/ollama`, `^\./plugins/internal/format/`},
		{"engines share only plugins/internal", `^\./plugins/internal\S* \./plugins/`, ` \./plugins/internal`},
	} {
		forbidden, except := regexp.MustCompile(rule.forbidden), regexp.MustCompile(rule.except)
		for line := range strings.Lines(imports) {
			require.False(t, forbidden.MatchString(line) && !except.MatchString(line), "%s: %s", rule.why, line)
		}
	}
	require.NotRegexp(t, "yzma|purego|github.com/ollama", goList(t, "-deps", "./core/cmd/tacho"), "the server loads no native library and reads no model")
}
