package engine

import (
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// chooseMTP drops the model's MTP head if the config does not use it. It fails if the config asks for a head that the
// model lacks.
func (s source) chooseMTP(d sdk.Draft) error {
	switch m := s.Model; {
	case d.MTP && d.Source.Path != "":
		return sdk.Errorf(sdk.Invalid, "draft.mtp is true, but draft.source takes the place of the model's MTP head, and exl reads no head from there")
	case d.NoMTP || d.Source.Path != "":
		m.DropMTP(nil)
	case d.MTP && m.MTPError != nil:
		return unusableMTP(m.MTPError)
	case d.MTP && m.MTP == nil:
		return sdk.Errorf(sdk.Invalid, "draft.mtp is true, and %s has no MTP head", s.Dir)
	}
	return nil
}

func unusableMTP(cause error) error {
	return fmt.Errorf("draft.mtp is true, and the MTP head cannot be used: %w", cause)
}

// fitMTP decides whether the model keeps its MTP head, and returns the resulting sizes. It calls size with and without
// the head, and the last call is always for the outcome. Unless the config asks for the head, it is dropped if it would
// cost over a quarter of the context, or if fewer requests could run at once.
func fitMTP(d sdk.Draft, m *model.Model, size func() (native.Sizes, error)) (native.Sizes, error) {
	head := m.MTP
	m.MTP = nil
	without, err := size()
	if m.MTP = head; head == nil || err != nil {
		return without, err
	}
	with, err := size()
	switch {
	case d.MTP && err != nil:
		return with, unusableMTP(err)
	case d.MTP || err == nil && !native.HeadTakesTooMuchContext(with.Context, without.Context) && with.Parallel >= without.Parallel:
		return with, nil
	case err == nil:
		err = fmt.Errorf("its memory would leave a context of %d for %d requests, in place of %d for %d; draft.mtp = true accepts that",
			with.Context, with.Parallel, without.Context, without.Parallel)
	}
	m.DropMTP(err)
	return size()
}

func logMTP(s source) {
	if s.Model.MTP != nil {
		hclog.Default().Info("drafting with the MTP head", "file", s.Dir)
	} else if s.Model.MTPError != nil {
		hclog.Default().Warn("serving without the MTP head", "file", s.Dir, "cause", s.Model.MTPError)
	}
}
