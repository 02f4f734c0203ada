package cuda

import (
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Step implements [sched.Model]. It returns when the cards have done the work.
func (m *Model) Step(spans []sched.Span) ([]sched.Row, error) {
	if err := m.Extend(spans); err != nil {
		return nil, err
	}
	s, rows := m.plan.write(spans, m.Cache, nil)
	m.embed(spans)
	// Only decode steps are captured as graphs, since their shapes recur.
	replay := rows == s.tokens && rows <= maxFusedTokens
	if _, known := m.graphs[s.shape]; replay && !known {
		// A graph only saves time, so a step runs without one if there is no memory for it.
		err := m.capture(s)
		if replay = err == nil; !replay && sdk.AsError(err).Kind != sdk.Unavailable {
			return nil, err
		}
	}
	hidden, layerInputs := m.hidden[:s.tokens*exl3.Pad(m.Hidden)], m.layerInputs[:s.tokens*layerInputsWidth(m.Model)]
	for i, p := range m.segments {
		err := p.device.Do(func() {
			if p.startsAfterCPUExperts() {
				hidden.Send(p.device, p.mixed)
			} else {
				m.plan.written.Send(p.device, p.plan)
				hidden.Send(p.device, p.hidden)
				layerInputs.Send(p.device, p.layerInputs)
			}
			if replay {
				p.device.Replay(m.graphs[s.shape][i])
			} else {
				p.forward(s)
			}
			if i == len(m.segments)-1 {
				if m.head.queueRows(p.plan.Plus(s.picks), rows); m.MTP != nil {
					hidden.Receive(p.device, p.hidden)
				}
				return
			}
			if hidden.Receive(p.device, p.hidden); p.First == 0 && !p.endsAtCPUExperts() {
				layerInputs.Receive(p.device, p.layerInputs)
			}
		})
		if err != nil {
			return nil, err
		}
		if p.endsAtCPUExperts() {
			m.experts.Mix(p.to/2, hidden, exl3.Pad(m.Hidden))
		}
	}
	if m.MTP != nil {
		if err := m.AddHidden(spans, hidden, exl3.Pad(m.Hidden)); err != nil {
			return nil, err
		}
	}
	return m.head.readRows(), nil
}

const maxGraphs = 64

// capture makes a graph of each segment.
func (m *Model) capture(s layout) error {
	if len(m.graphs) == maxGraphs {
		m.destroyGraphs()
	}
	graphs := make([]driver.Graph, len(m.segments))
	m.graphs[s.shape] = graphs
	for i, p := range m.segments {
		if err := p.device.Do(func() { graphs[i] = p.device.Capture(func() { p.forward(s) }) }); err != nil {
			// The other graphs may have taken the memory.
			m.destroyGraphs()
			return err
		}
	}
	return nil
}

func (m *Model) destroyGraphs() {
	for i, p := range m.segments {
		_ = p.device.Do(func() {
			for _, graphs := range m.graphs {
				if graphs[i] != 0 {
					p.device.Destroy(graphs[i])
				}
			}
		})
	}
	clear(m.graphs)
}
