package engine

import (
	"cmp"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tacho/tacho/plugins/internal/home"
	"github.com/tacho/tacho/plugins/upstream/internal/server"
	"github.com/tacho/tacho/sdk"
)

const (
	portPlaceholder = "{port}"
	roundRobin      = "round-robin"
)

var schema = sdk.Schema{
	{Name: "urls", List: true, Doc: "The addresses of the server and its replicas, such as http://gpu1:8000."},
	{Name: "command", List: true, Doc: "In place of urls, a server to start, with {port} where it takes its port."},
	{Name: "model", Doc: "The upstream's name for the model. Default: the only one that it lists."},
	{Name: "api_key", Doc: "The upstream's key, sent as a bearer token."},
	{Name: "kind", Choices: server.Kinds(), Doc: "The make of server. Default: detected."},
	{Name: "cache_report", Type: sdk.TypeBool, Doc: "The server runs with --enable-cache-report, so no cached count means 0. Default: false."},
	{Name: "routing", Choices: []string{"prefix", roundRobin}, Doc: "How a request chooses among urls. Default: prefix."},
	{
		Name: "slots", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some(65536.0),
		Doc: "The requests that each replica runs at once. The rest wait in Tacho, or none with 0. Default: what llama-server or Tacho tells.",
	},
	{
		Name: "priority", Choices: []string{server.LowerFirst, server.HigherFirst, server.ServiceTier},
		Doc: "How the server takes a request's priority. Default: only a Tacho gets it.",
	},
	{Name: "start_timeout", Doc: "How long command may take to be ready. Default: 10m."},
}

type options struct {
	URLs         []string `json:"urls"`
	Command      []string `json:"command"`
	Model        string   `json:"model"`
	APIKey       string   `json:"api_key"`
	Kind         string   `json:"kind"`
	CacheReport  bool     `json:"cache_report"`
	Routing      string   `json:"routing"`
	Slots        *int     `json:"slots"`
	Priority     string   `json:"priority"`
	StartTimeout string   `json:"start_timeout"`

	addresses    []server.Address
	startTimeout time.Duration
}

func badOption(name, format string, args ...any) error {
	e := sdk.Errorf(sdk.Invalid, format, args...)
	e.Param = name
	return e
}

// readOptions never quotes a value in an error, since any of them might hold a secret.
func readOptions(m sdk.ModelSpec) (*options, error) {
	o := &options{}
	if err := m.Options.Decode(o); err != nil {
		return nil, err
	}
	// A key read from a file ends with a newline.
	o.APIKey = strings.TrimSpace(o.APIKey)
	for i, word := range o.Command {
		o.Command[i] = home.Expand(word)
	}
	var err error
	o.startTimeout, err = time.ParseDuration(cmp.Or(o.StartTimeout, "10m"))
	switch {
	case err != nil || o.startTimeout <= 0:
		return nil, badOption("start_timeout", `start_timeout must be a duration such as "10m"`)
	case m.Source.Path != "":
		return nil, badOption("source", "the upstream engine takes no source: the model option names the upstream's model")
	case m.Draft.NGram || m.Draft.MTP || m.Draft.Source.Path != "":
		return nil, badOption("draft", "the upstream engine does not draft: turn that on in the upstream")
	case strings.ContainsFunc(o.APIKey, func(r rune) bool { return r < ' ' || r > '~' }):
		return nil, badOption("api_key", "api_key must be one line of ASCII")
	case len(o.URLs) == 0 && len(o.Command) == 0:
		return nil, badOption("urls", `the upstream engine needs urls or command, such as urls = ["http://gpu1:8000"]`)
	case len(o.URLs) > 0 && len(o.Command) > 0:
		return nil, badOption("command", "give urls or command, not both")
	case len(o.Command) > 0:
		return o, o.checkCommand()
	}
	for i, text := range o.URLs {
		address, err := server.ParseAddress(text)
		switch {
		case err != nil:
			return nil, badOption("urls", "item %d of urls %v", i+1, err)
		case o.APIKey != "" && address.Secrets() != nil:
			return nil, badOption("urls", "item %d of urls has credentials, which cannot be sent beside api_key", i+1)
		}
		o.addresses = append(o.addresses, address)
	}
	return o, nil
}

func (o *options) checkCommand() error {
	if !slices.ContainsFunc(o.Command[1:], func(arg string) bool { return strings.Contains(arg, portPlaceholder) }) {
		return badOption("command", `command must be a program and its arguments, with {port} where the server takes its port, `+
			`such as ["llama-server", "-m", "model.gguf", "--port", "{port}"]`)
	}
	if _, err := exec.LookPath(o.Command[0]); err != nil {
		return badOption("command", "command cannot be run: %s", o.redactor()(err.Error()))
	}
	return nil
}

// secretArgument finds the values in "--api-key VALUE", "HF_TOKEN=VALUE" and the like.
var secretArgument = regexp.MustCompile(`(?i)(?:key|token|secret|password)(?:=|\s+)["']?([^\s"']+)|://[^/\s:]*:([^/\s@]+)@`)

// redactor returns a function that makes another program's text fit for a log or a client: short, valid UTF-8, and
// without secrets.
func (o *options) redactor() func(string) string {
	secrets := []string{o.APIKey}
	for _, address := range o.addresses {
		secrets = append(secrets, address.Secrets()...)
	}
	for _, match := range secretArgument.FindAllStringSubmatch(strings.Join(o.Command, " "), -1) {
		secrets = append(secrets, strings.Split(match[1]+match[2], ",")...)
	}
	// The longest goes first, since one secret may begin with another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, "[redacted]")
		}
	}
	replacer := strings.NewReplacer(pairs...)
	return func(text string) string {
		const maxBytes = 1000
		text = replacer.Replace(text)
		return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
	}
}
