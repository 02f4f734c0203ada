package infer

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Adapter chooses a LoRA adapter by its name or, if that is empty, by its id.
type Adapter struct {
	sdk.Adapter
	Name string
}

// chooseAdapters resolves the request's adapters to the model's ids, and leaves out those with a scale of 0.
func chooseAdapters(request *sdk.Request, r *Request, model *pool.Model, instance *pool.Instance) error {
	names := instance.Info.Adapters
	if len(r.Adapters) > 0 && len(names) == 0 && instance.Plugin.AnyParams {
		_, request.Extra["lora"] = r.lookup("lora") // A proxy's upstream may have some.
		return nil
	}
	for _, a := range r.Adapters {
		if a.Name != "" {
			a.ID = slices.Index(names, a.Name)
		}
		switch {
		case len(names) == 0:
			return refusal(sdk.Unsupported, "lora", "model %q, on the %s engine, has no LoRA adapters", model.Name, report.Own(model.Engine()))
		case a.ID < 0 || a.ID >= len(names):
			return refusal(sdk.Invalid, "lora", "lora: model %q has no such adapter. From id 0 on, it has %s",
				model.Name, report.Own(strings.Join(names, ", ")))
		case slices.ContainsFunc(request.Adapters, func(other sdk.Adapter) bool { return other.ID == a.ID }):
			return refusal(sdk.Invalid, "lora", "lora lists adapter %d twice", a.ID)
		case a.Scale != 0:
			request.Adapters = append(request.Adapters, a.Adapter)
		}
	}
	slices.SortFunc(request.Adapters, func(a, b sdk.Adapter) int { return a.ID - b.ID })
	return nil
}
