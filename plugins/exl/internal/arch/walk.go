package arch

// Linears lists the matrices of the layers, routers included: all but the embedding and the head.
func (m *Model) Linears() []Linear {
	var all []Linear
	for _, l := range m.Layers {
		all = append(all, l.Query, l.Key, l.Value, l.Output)
		if l.Router != nil {
			all = append(all, l.Router.Linear)
		}
		for _, e := range l.Experts {
			all = append(all, e.Gate, e.Up, e.Down)
		}
	}
	return all
}

// Norm is the weight tensor of a norm.
type Norm struct {
	Name string
	Size int
}

// Norms lists every norm.
func (m *Model) Norms() []Norm {
	var all []Norm
	add := func(size int, names ...string) {
		for _, name := range names {
			if name != "" {
				all = append(all, Norm{name, size})
			}
		}
	}
	for _, l := range m.Layers {
		add(m.Hidden, l.AttentionNorm, l.AfterAttentionNorm, l.FeedForwardNorm, l.AfterFeedForwardNorm)
		add(m.HeadSize, l.QueryNorm, l.KeyNorm)
	}
	add(m.Hidden, m.FinalNorm)
	return all
}
