package admin

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/pool"
)

type modelList struct {
	wire.List[entry]
	Memory struct {
		RAM  memoryUse `json:"ram"`
		VRAM memoryUse `json:"vram"`
	} `json:"memory"`
}

// memoryUse is in bytes. Budget is left out if it is unknown.
type memoryUse struct {
	Used   int64  `json:"used"`
	Budget *int64 `json:"budget,omitempty"`
}

// entry is a model's state. Its sizes are in bytes, and its times in Unix seconds.
type entry struct {
	ID       string  `json:"id"`
	Engine   string  `json:"engine,omitempty"`
	Status   string  `json:"status"`
	Pinned   bool    `json:"pinned"`
	RAM      int64   `json:"ram,omitempty"`
	VRAM     int64   `json:"vram,omitempty"`
	Requests int     `json:"requests"`
	LastUsed float64 `json:"last_used,omitempty"`
	Expires  float64 `json:"expires,omitempty"`
	Error    string  `json:"error,omitempty"`
}

func newEntry(m *pool.Model, s pool.Status) entry {
	e := entry{ID: m.Name, Engine: m.Engine(), Status: s.State, Pinned: m.Config.Pinned, RAM: s.RAM, VRAM: s.VRAM, Requests: s.Requests}
	if !s.LastUsed.IsZero() {
		e.LastUsed = float64(s.LastUsed.UnixMilli()) / 1e3
	}
	if !s.Expires.IsZero() {
		e.Expires = float64(s.Expires.UnixMilli()) / 1e3
	}
	if s.Err != nil {
		e.Error = s.Err.Error()
	}
	return e
}
