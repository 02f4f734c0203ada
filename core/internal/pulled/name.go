package pulled

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/sdk"
)

// target holds the places where a name may be found. A name like user/model may be on both the hub and the registry.
type target struct {
	// source is a reference that can never be read as a path, or "".
	source string
	// repo is like "library/gemma3", or "".
	repo, tag string
}

const part = `(\w[\w.-]{0,95})`

// namePattern is [[HOST/]NAMESPACE/]MODEL[:TAG]. No part of it can leave a folder.
var namePattern = regexp.MustCompile(`^(?:(?:(?:https://)?(\w[\w.:-]{0,254})/)?` + part + `/)?` + part + `(?::(\w[\w.-]{0,127}))?$`)

func parseName(name string) (t target, _ error) {
	m := namePattern.FindStringSubmatch(name)
	if m == nil {
		return t, sdk.Errorf(sdk.Invalid, "%.200q is not a model's name, which is like gemma3:4b or hf.co/org/repo:Q4_K_M", name)
	}
	host, namespace, model, tag := strings.ToLower(m[1]), m[2], m[3], cmp.Or(m[4], "latest")
	onHub, inRegistry := slices.Contains([]string{"hf.co", "huggingface.co"}, host), slices.Contains([]string{hub.RegistryHost, "ollama.com"}, host)
	if host != "" && !onHub && !inRegistry {
		return t, sdk.Errorf(sdk.Invalid, "Tacho pulls only from Hugging Face and Ollama's library, and not from %s", host)
	}
	if onHub || host == "" && namespace != "" && namespace != "library" {
		t.source = "hf://" + namespace + "/" + model + strings.TrimSuffix(":"+tag, ":latest")
	}
	if !onHub {
		t.repo, t.tag = cmp.Or(namespace, "library")+"/"+model, tag
	}
	return t, nil
}
