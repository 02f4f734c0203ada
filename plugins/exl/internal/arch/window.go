package arch

import "github.com/tacho/tacho/plugins/internal/hf"

// windows has the keys of sliding-window attention.
type windows struct {
	Window     *int     `json:"sliding_window"`
	LayerTypes []string `json:"layer_types"`
}

// apply gives the window to the layers that layer_types names or, without that key, to those that slide.
func (w windows) apply(f *hf.Folder, m *Model, slides func(layer int) bool) error {
	if w.LayerTypes != nil && len(w.LayerTypes) != len(m.Layers) {
		return invalid(f, "layer_types has %d entries for %d layers", len(w.LayerTypes), len(m.Layers))
	}
	for i := range m.Layers {
		switch {
		case w.LayerTypes == nil:
			if w.Window == nil || !slides(i) {
				continue
			}
		case w.LayerTypes[i] == "full_attention":
			continue
		case w.LayerTypes[i] != "sliding_attention":
			return unsupported(f, "the layer type %q is not supported", w.LayerTypes[i])
		case w.Window == nil:
			return invalid(f, "layer_types has sliding_attention, but no sliding_window is in use")
		}
		if err := checkSize(f, "sliding_window", *w.Window, maxContext); err != nil {
			return err
		}
		m.Layers[i].Window = *w.Window
	}
	return nil
}

func everyLayer(int) bool { return true }
