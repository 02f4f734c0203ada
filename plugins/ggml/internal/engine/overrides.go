package engine

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
)

// override puts the tensors whose names match on a device, as llama.cpp's --override-tensor does.
type override struct {
	pattern *regexp.Regexp
	// device is "cpu", or a name such as "cuda:0".
	device string
}

var overrideEnd = regexp.MustCompile(`=\s*\w+(:\d+)?\s*,`)

// splitOverrides splits comma-separated overrides, as llama.cpp writes them. A pattern may itself contain commas.
func splitOverrides(entries []string) (each []string) {
	for _, text := range entries {
		for end := overrideEnd.FindStringIndex(text); end != nil; end = overrideEnd.FindStringIndex(text) {
			each, text = append(each, text[:end[1]-1]), text[end[1]:]
		}
		each = append(each, text)
	}
	return each
}

// parseOverride parses PATTERN=DEVICE. It also accepts ggml's device names, such as CUDA0, so that llama.cpp's flags
// can be pasted.
func parseOverride(text string) (override, error) {
	i := strings.LastIndex(text, "=")
	device := strings.ToLower(strings.TrimSpace(text[i+1:]))
	if i < 0 || device == "" {
		return override{}, invalidOption("tensor_overrides", `has %q, which is not a pattern and a device, such as "ffn_up_exps=cpu"`, text)
	}
	pattern, err := regexp.Compile(strings.TrimSpace(text[:i]))
	if err != nil {
		return override{}, invalidOption("tensor_overrides", "has %q: %v", text, err)
	}
	if device != "cpu" && !strings.Contains(device, ":") {
		device = deviceName(device)
	}
	return override{pattern, device}, nil
}

// matches lists the tensors of each override. A tensor belongs to the first that it matches.
func (o options) matches(h checkpoint.Header) [][]string {
	matched := make([][]string, len(o.overrides))
	for name := range h.Tensors {
		if i := slices.IndexFunc(o.overrides, func(o override) bool { return o.pattern.MatchString(name) }); i >= 0 {
			matched[i] = append(matched[i], name)
		}
	}
	return matched
}

func (o override) among(devices gpus) int {
	return slices.IndexFunc(devices, func(d llama.GGMLBackendDevice) bool { return deviceName(llama.GGMLBackendDeviceName(d)) == o.device })
}

// checkOverrides refuses overrides that would have no effect, which libllama would silently ignore.
func (o options) checkOverrides(h checkpoint.Header, devices gpus) error {
	names := slices.Sorted(maps.Keys(h.Tensors))
	for _, each := range o.overrides {
		switch {
		case each.device != "cpu" && each.among(devices) < 0:
			return invalidOption("tensor_overrides", "names %q, which is not among the model's devices: %v", each.device, devices)
		case !slices.ContainsFunc(names, each.pattern.MatchString):
			return invalidOption("tensor_overrides", "has %s, which matches no tensor; their names are like %s", each.pattern, names[0])
		}
	}
	return nil
}

// subtractOverrides moves the overridden tensors' bytes from the request's model to their devices. If the devices are
// not known yet, they all count on the first.
func (o options) subtractOverrides(r *offload.Request, h checkpoint.Header, devices gpus) {
	matched := o.matches(h)
	r.Model, r.Overridden = h.Without(slices.Concat(matched...)), make([]int64, max(len(devices), 1))
	for i, each := range o.overrides {
		total := &r.OverriddenInRAM
		if each.device != "cpu" {
			total = &r.Overridden[max(each.among(devices), 0)]
		}
		for _, name := range matched[i] {
			*total += h.Tensors[name]
		}
	}
}

func (o override) forLibrary(devices gpus) (llama.TensorBuftOverride, error) {
	converted := llama.NewTensorBuftOverride(o.pattern.String())
	if o.device == "cpu" {
		return converted, nil
	}
	var bufferType func(llama.GGMLBackendDevice) llama.GGMLBackendBufferType
	if err := abi.BindGGML(map[string]any{"ggml_backend_dev_buffer_type": &bufferType}); err != nil {
		return converted, err
	}
	converted.Type = bufferType(devices[o.among(devices)])
	return converted, nil
}
