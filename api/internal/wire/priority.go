package wire

import (
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// ReadPriority lowers the call's priority if the request asks for that. If the request names a service tier, it returns
// the resulting priority. It never fails, since each provider has tiers of its own, and a request that asks for a higher
// priority keeps that of its key.
func ReadPriority(body Object, call *infer.Call) (tier sdk.Opt[sdk.Priority]) {
	asked := body.Get("service_tier")
	switch asked.json.Str {
	case "flex":
		call.Priority = sdk.PriorityLow
	case "default", "standard_only":
		call.Priority = min(call.Priority, sdk.PriorityNormal)
	}
	// In vLLM a greater number comes later, and 0 is the default.
	if body.Get("priority").json.Num > 0 {
		call.Priority = sdk.PriorityLow
	}
	if asked.IsSet() {
		tier = sdk.Some(call.Priority)
	}
	return tier
}

// OpenAITier is the service_tier of a reply, or empty if the request named none.
func (m *Meta) OpenAITier() string { return m.TierName("flex", "default", "priority") }

// TierName picks a dialect's word for the tier that was used. It is empty if the request named none.
func (m *Meta) TierName(low, normal, high string) string {
	switch priority, asked := m.tier.Get(); {
	case !asked:
		return ""
	case priority == sdk.PriorityLow:
		return low
	case priority == sdk.PriorityHigh:
		return high
	}
	return normal
}
