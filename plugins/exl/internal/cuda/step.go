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
	// The shapes of steps that only decode come back again and again.
	replay := rows == s.tokens && rows <= mostFused
	if _, known := m.graphs[s.shape]; replay && !known {
		// A graph only saves time, so a step that has no memory for one does without.
		err := m.capture(s)
		if replay = err == nil; !replay && sdk.AsError(err).Kind != sdk.Unavailable {
			return nil, err
		}
	}
	hidden, layerInputs := m.hidden[:s.tokens*exl3.Pad(m.Hidden)], m.layerInputs[:s.tokens*layerInputsWidth(m.Model)]
	for i, p := range m.pieces {
		err := p.device.Do(func() {
			if p.resumes() {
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
			if i == len(m.pieces)-1 {
				if m.head.queueRows(p.plan.Plus(s.picks), rows); m.MTP != nil {
					hidden.Receive(p.device, p.hidden)
				}
				return
			}
			if hidden.Receive(p.device, p.hidden); p.First == 0 && !p.pauses() {
				layerInputs.Receive(p.device, p.layerInputs)
			}
		})
		if err != nil {
			return nil, err
		}
		if p.pauses() {
			m.experts.Mix(p.to/2, hidden, exl3.Pad(m.Hidden))
		}
	}
	if m.MTP != nil {
		if err := m.Hold(spans, hidden, exl3.Pad(m.Hidden)); err != nil {
			return nil, err
		}
	}
	return m.head.readRows(), nil
}

const mostGraphs = 64

// capture makes a graph of each piece.
func (m *Model) capture(s layout) error {
	if len(m.graphs) == mostGraphs {
		m.forgetGraphs()
	}
	graphs := make([]driver.Graph, len(m.pieces))
	m.graphs[s.shape] = graphs
	for i, p := range m.pieces {
		if err := p.device.Do(func() { graphs[i] = p.device.Capture(func() { p.forward(s) }) }); err != nil {
			// The other graphs may have taken the memory.
			m.forgetGraphs()
			return err
		}
	}
	return nil
}

func (m *Model) forgetGraphs() {
	for i, p := range m.pieces {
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
