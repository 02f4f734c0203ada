package model

import "slices"

// The values of layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	linearAttention  = "linear_attention"
)

// checkLayerTypes takes layer_types, which may be absent, and the values that the family knows.
func (c *config) checkLayerTypes(types []string, known ...string) error {
	if types != nil && len(types) != c.Layers {
		return c.source.invalid("layer_types has %d entries for %d layers", len(types), c.Layers)
	}
	for _, kind := range types {
		if !slices.Contains(known, kind) {
			return c.source.unsupported("the layer type %q is not supported", kind)
		}
	}
	return nil
}

// windows has the keys of sliding-window attention.
type windows struct {
	Window     *int     `json:"sliding_window"`
	LayerTypes []string `json:"layer_types"`
}

// applyWindows sets the sliding window of the layers that layer_types names or, without that key, of those for which
// slides is true.
func (c *config) applyWindows(m *Model, w windows, slides func(layer int) bool) error {
	if err := c.checkLayerTypes(w.LayerTypes, fullAttention, slidingAttention); err != nil {
		return err
	}
	for i, l := range m.Layers {
		switch {
		case w.LayerTypes == nil:
			if w.Window == nil || !slides(i) {
				continue
			}
		case w.LayerTypes[i] == fullAttention:
			continue
		case w.Window == nil:
			return c.source.invalid("layer_types has sliding_attention, but no sliding_window is in use")
		}
		if err := c.source.checkSize("sliding_window", *w.Window, maxContext); err != nil {
			return err
		}
		l.Attention.Window = *w.Window
	}
	return nil
}

func everyLayer(int) bool { return true }
