package hf

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Sentence holds the settings with which sentence-transformers turns a text into one vector.
type Sentence struct {
	// Pooling is that library's name for it, such as "mean", "cls" or "lasttoken". Several are joined with "+".
	Pooling string
	// Lowercase is applied before the tokenizer, whatever that does itself.
	Lowercase bool
}

// Sentence reads the files of sentence-transformers. A folder without them pools by the mean, as it does there.
func (f *Folder) Sentence() (Sentence, error) {
	const modulesFile = "modules.json"
	var (
		modules []struct{ Path, Type string }
		config  struct {
			Lowercase bool `json:"do_lower_case"`
		}
	)
	err := f.readOptional(modulesFile, &modules)
	if err == nil {
		err = f.readOptional("sentence_bert_config.json", &config)
	}
	s := Sentence{Pooling: "mean", Lowercase: config.Lowercase}
	for _, module := range modules {
		switch kind := module.Type[strings.LastIndex(module.Type, ".")+1:]; {
		case err != nil, kind == "Transformer", kind == "Normalize":
		case kind != "Pooling":
			err = sdk.Errorf(sdk.Unsupported, "%s: a %s module cannot be run, only Transformer, Pooling and Normalize", f.Path(modulesFile), kind)
		case !filepath.IsLocal(module.Path):
			err = Invalid(f.Path(modulesFile), "the module %q is outside the folder", module.Path)
		default:
			s.Pooling, err = f.readPooling(path.Join(module.Path, ConfigFile))
		}
	}
	return s, err
}

// readPooling reads the pooling mode. Newer files name it, and older ones have a flag for each mode.
func (f *Folder) readPooling(name string) (string, error) {
	var keys map[string]any
	f.read = append(f.read, name)
	if err := ReadJSON(f.Path(name), &keys); err != nil {
		return "", err
	}
	if mode, ok := keys["pooling_mode"].(string); ok {
		return mode, nil
	}
	var modes []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && keys[key] == true {
			modes = append(modes, strings.TrimSuffix(strings.TrimSuffix(mode, "_tokens"), "_token"))
		}
	}
	return strings.Join(modes, "+"), nil
}
