package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// llamaFlag is a flag of llama-server's that takes a value, and our config key for it.
type llamaFlag struct {
	names, key string
	// convert, if there is one, turns the value into ours, or into "" if it leaves the choice to the server.
	convert func(string) (string, error)
}

var llamaFlags = []llamaFlag{
	{"-c --ctx-size", "context", positive},
	{"-np --parallel", "parallel", positive},
	{"-t --threads", "options.threads", positive},
	{"-ngl --gpu-layers --n-gpu-layers", "options.gpu_layers", gpuLayers},
	{"-ts --tensor-split", "options.tensor_split", func(value string) (string, error) { return strings.ReplaceAll(value, "/", ","), nil }},
	{"-ncmoe --n-cpu-moe", "options.cpu_experts", positive},
	{"-b --batch-size", "options.batch", positive},
	{"-ub --ubatch-size", "options.micro_batch", positive},
	{"-fa --flash-attn", flashAttentionKey, flashAttention},
	{"-ctk --cache-type-k", "options.k_type", cacheType},
	{"-ctv --cache-type-v", "options.v_type", cacheType},
	{"-ot --override-tensor", overridesKey, nil},
	{"--rope-scaling", "options.rope_scaling", nil},
	{"--rope-scale", "options.rope_scale", positive},
	{"--yarn-orig-ctx", "options.rope_original_context", positive},
	{"--rope-freq-base", "options.rope_freq_base", positive},
	{"-mm --mmproj", "options.projector", nil},
	{"--lora", adaptersKey, nil},
	{"--chat-template-file", "chat_template", nil},
	{"-md --model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf", "draft.source", nil},
	{"--temp --temperature", "defaults.temperature", nil},
	{"--top-k", "defaults.top_k", nil},
	{"--top-p", "defaults.top_p", nil},
	{"--min-p", "defaults.min_p", nil},
	{"--repeat-penalty", "defaults.repeat_penalty", nil},
	{"--presence-penalty", "defaults.presence_penalty", nil},
	{"--frequency-penalty", "defaults.frequency_penalty", nil},
	{"--repeat-last-n", "defaults.repeat_last_n", nil},
	{"--typical --typical-p", "defaults.typical_p", nil},
	{"--top-nsigma --top-n-sigma", "defaults.top_n_sigma", nil},
	{"--xtc-probability", "defaults.xtc_probability", nil},
	{"--xtc-threshold", "defaults.xtc_threshold", nil},
	{"--dry-multiplier", "defaults.dry_multiplier", nil},
	{"--dry-base", "defaults.dry_base", nil},
	{"--dry-allowed-length", "defaults.dry_allowed_length", nil},
	{"--dry-penalty-last-n", "defaults.dry_penalty_last_n", nil},
	{"-s --seed", "defaults.seed", omitIf("-1")},
	{"-n --predict --n-predict", "defaults.max_tokens", positive},
	{"--chat-template-kwargs", "defaults.chat_template_kwargs", nil},
	{"--reasoning-effort", "defaults.reasoning_effort", omitIf("default")},
	{"--reasoning-budget", "defaults.thinking_budget", omitIf("-1")},
	// The keys below are not config keys.
	{"-m --model -mu --model-url", "model", nil},
	{"-hf -hfr --hf-repo", "repo", nil},
	{"-hff --hf-file", "file", nil},
	{"-a --alias", "alias", nil},
	{"--spec-type", specTypeKey, nil},
	{"--host", "host", nil},
	{"--port", "port", nil},
}

const (
	flashAttentionKey = "options.flash_attention"
	adaptersKey       = "options.adapters"
	overridesKey      = "options.tensor_overrides"
	specTypeKey       = "spec-type"
)

// llamaSwitches take no value. Those with no setting ask for what Tacho always does.
var llamaSwitches = map[string]string{
	"--mlock": "options.mlock=true", "--no-mmproj": "options.projector=none", "-cmoe": "options.cpu_experts=999", "--cpu-moe": "options.cpu_experts=999",
	"--jinja": "", "-cb": "", "--cont-batching": "", "--metrics": "",
}

func positive(value string) (string, error) {
	if n, err := strconv.ParseFloat(value, 64); err == nil && n <= 0 || value == "auto" {
		return "", nil
	}
	return value, nil
}

// omitIf returns a converter that drops the value with which llama-server means "use the default".
func omitIf(open string) func(string) (string, error) {
	return func(value string) (string, error) {
		if value == open {
			return "", nil
		}
		return value, nil
	}
}

// gpuLayers reads 99 or more as "as many as fit", which is what people mean by it and must not fail without a GPU.
func gpuLayers(value string) (string, error) {
	if n, err := strconv.Atoi(value); err == nil && (n < 0 || n >= 99) || value == "auto" || value == "all" {
		return "", nil
	}
	return value, nil
}

func flashAttention(value string) (string, error) {
	switch value {
	case "on", "auto", "enabled", "true", "1", "-1":
		return "", nil
	case "off", "disabled", "false", "0":
		return "false", nil
	}
	return "", fmt.Errorf("%s is not on, off or auto", value)
}

func cacheType(value string) (string, error) {
	if value = strings.ToLower(value); !slices.Contains([]string{"f16", "q8_0", "q4_0"}, value) {
		return "", fmt.Errorf("there is no cache type %s in Tacho, only f16, q8_0 and q4_0", value)
	}
	return strings.TrimSuffix(value, "_0"), nil
}

var (
	flagWord = regexp.MustCompile(`^--?[a-z]`)
	// tuningWord is a flag for the length of drafts.
	tuningWord = regexp.MustCompile(`^--(spec-ngram-.*|(spec-)?draft(-n|(-n|-p)?-(max|min))?)$`)
	plainWord  = regexp.MustCompile(`^[\w./:@=,+-]+$`)
)

// llamaLine is a command line of llama-server's, as far as it has been read.
type llamaLine struct {
	// keys are those of values, in order.
	keys   []string
	values map[string]string
	// own has Tacho's own flags, and untranslated names the flags that have no translation.
	own, untranslated []string
}

func readLlamaLine(args []string) *llamaLine {
	l, own := &llamaLine{values: map[string]string{}}, Command().Flags()
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if setting, ok := llamaSwitches[args[i]]; ok {
			key, value, _ := strings.Cut(setting, "=")
			l.set(key, value)
			continue
		}
		if !joined && flagWord.MatchString(name) && i+1 < len(args) && !flagWord.MatchString(args[i+1]) {
			i, value = i+1, args[i+1]
		}
		switch known := slices.IndexFunc(llamaFlags, func(f llamaFlag) bool { return slices.Contains(strings.Fields(f.names), name) }); {
		case known >= 0:
			if err := l.translate(llamaFlags[known], value); err != nil {
				l.untranslated = append(l.untranslated, fmt.Sprintf("%s (%v)", name, err))
			}
		case strings.HasPrefix(name, "--") && own.Lookup(name[2:]) != nil && value != "":
			l.own = append(l.own, name, value)
		case tuningWord.MatchString(name):
			l.untranslated = append(l.untranslated, name+` (Tacho measures how many drafts pay, and a request may limit them with "max_draft")`)
		default:
			l.untranslated = append(l.untranslated, name)
		}
	}
	return l
}

func (l *llamaLine) translate(f llamaFlag, value string) (err error) {
	switch {
	case value == "" && f.key == flashAttentionKey: // It was a switch in older releases.
	case value == "":
		return errors.New("it needs a value")
	case f.convert != nil:
		value, err = f.convert(value)
	case (f.key == overridesKey || f.key == specTypeKey || f.key == adaptersKey) && l.values[f.key] != "":
		value = l.values[f.key] + "," + value
	}
	l.set(f.key, value)
	return err
}

func (l *llamaLine) set(key, value string) {
	if l.values[key] = value; !slices.Contains(l.keys, key) {
		l.keys = append(l.keys, key)
	}
}

func (l *llamaLine) take(key string) string {
	defer delete(l.values, key)
	return l.values[key]
}

// chooseDrafts translates --spec-type. The kinds that it does not name stay on, unless it is "none".
func (l *llamaLine) chooseDrafts() {
	for kind := range strings.FieldsFuncSeq(l.take(specTypeKey), func(r rune) bool { return r == ',' }) {
		switch {
		case kind == "none":
			l.set("draft.ngram", cmp.Or(l.values["draft.ngram"], "false"))
			l.set("draft.mtp", cmp.Or(l.values["draft.mtp"], "false"))
		case kind == "draft-mtp":
			l.set("draft.mtp", "true")
		case strings.HasPrefix(kind, "ngram-"):
			l.set("draft.ngram", "true")
		case !slices.Contains([]string{"draft-simple", "draft-eagle3", "draft-dflash"}, kind):
			l.untranslated = append(l.untranslated, "--spec-type (Tacho has no "+kind+")")
		case l.values["draft.source"] == "":
			l.untranslated = append(l.untranslated, "--spec-type ("+kind+" needs its file: name it with -md or -hfd)")
		}
	}
}

// applyAdapters makes every request use those of --lora, as llama-server does.
func (l *llamaLine) applyAdapters() {
	if paths := l.values[adaptersKey]; paths != "" {
		var ids []string
		for id := range strings.Count(paths, ",") + 1 {
			ids = append(ids, fmt.Sprintf(`{"id":%d}`, id))
		}
		l.set("defaults.lora", "["+strings.Join(ids, ",")+"]")
	}
}

// serveArgs returns the arguments of our own serve command, or nil if the line names no model as llama-server does.
func (l *llamaLine) serveArgs() []string {
	repo, model := l.take("repo"), l.take("model")
	if repo+model == "" {
		return nil
	} else if repo != "" && model != "" {
		l.untranslated = append(l.untranslated, "-m (-hf names the model already)")
	}
	serveArgs := []string{"serve", cmp.Or(repo, model)}
	if file := l.take("file"); file != "" {
		repo, _, _ = strings.Cut(serveArgs[1], ":")
		serveArgs[1] = repo + ":" + file
	}
	l.chooseDrafts()
	l.applyAdapters()
	var last []string
	if alias := l.take("alias"); alias != "" {
		last = append(last, "--name", alias)
	}
	if host, port := l.take("host"), l.take("port"); host+port != "" {
		last = append(last, "--listen", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), cmp.Or(port, "8080")))
	}
	for _, key := range l.keys {
		value := l.values[key]
		if key == overridesKey && strings.IndexAny(value, "[{") == 0 { // which would be read as JSON
			list, _ := json.Marshal(strings.Split(value, ","))
			value = string(list)
		}
		if value != "" {
			serveArgs = append(serveArgs, "--set", key+"="+value)
		}
	}
	return slices.Concat(serveArgs, last, l.own)
}

// FromLlamaServer translates a `serve` command line that has llama-server's -hf or -m, and prints the result on out. It
// returns any other command line unchanged. A flag with no translation is an error, since dropping one such as
// --api-key would leave the server open to all.
func FromLlamaServer(args []string, out io.Writer) ([]string, error) {
	if len(args) == 0 || args[0] != "serve" {
		return args, nil
	}
	line := readLlamaLine(args[1:])
	serveArgs := line.serveArgs()
	if serveArgs == nil {
		return args, nil
	}
	command := "tacho"
	for _, word := range serveArgs {
		command += " " + quoted(word)
	}
	if len(line.untranslated) > 0 {
		return nil, fmt.Errorf("not all of these words have a translation. The nearest command is:\n\n  %s\n\n"+
			"That leaves out %s. See: tacho serve --help, and tacho plugin list for the options", command, strings.Join(line.untranslated, ", "))
	}
	fmt.Fprintln(out, "In Tacho's own words:", command)
	return serveArgs, nil
}

// quoted writes a word for a shell.
func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
