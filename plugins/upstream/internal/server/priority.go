package server

import (
	"context"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// The ways in which a server takes a request's priority.
const (
	LowerFirst  = "lower-first"
	HigherFirst = "higher-first"
	ServiceTier = "service-tier"
)

// priorityStep is well past the difference of 10 from which SGLang preempts.
const priorityStep = 100

// slots is the number of requests that the server runs at once, or 0 if that is unknown.
func (s *Server) slots(ctx context.Context, id *identity) (int, error) {
	if slots, told := s.config.Slots.Get(); told || id.kind != llama && id.kind != tacho {
		return slots, nil
	}
	props := s.Address.root + "/props"
	// Given a name, llama-server's router would load that model.
	if id.kind == tacho {
		props += "?model=" + url.QueryEscape(id.model)
	}
	answer, err := s.get(ctx, props)
	return count(answer, "total_slots").Or(0), err
}

// putPriority sends a number only where it is known to be taken: vLLM and SGLang may refuse one unless they were started for it.
func (s *Server) putPriority(body object, id *identity, p sdk.Priority) {
	switch way := s.config.Priority; {
	case way == HigherFirst:
		body["priority"] = int(p) * priorityStep
	case way == LowerFirst, way == "" && id.kind == tacho && p < sdk.PriorityNormal:
		body["priority"] = -int(p) * priorityStep
	}
}

// putCaller tells the server who asks for a reply, and how urgently.
func (s *Server) putCaller(body object, id *identity, r *sdk.Request) {
	s.putPriority(body, id, r.Priority)
	if tier := s.serviceTier(r); tier != "" && id.takesAnyKey() {
		body["service_tier"] = tier
	}
	// Only OpenAI is known to use this, and some that have its API refuse it.
	if s.Address.host == "api.openai.com" && r.Chat != nil && r.Tenant != "" && body["user"] == nil && body["safety_identifier"] == nil {
		body["safety_identifier"] = s.salt(r.Tenant)
	}
}

// serviceTier returns the tier to send, or "". The tier affects the bill, so it is the client's own unless the operator
// maps priorities to tiers. Only a high priority may have a faster tier.
func (s *Server) serviceTier(r *sdk.Request) string {
	own, high := gjson.ParseBytes(r.Extra["service_tier"]).Str, r.Priority > sdk.PriorityNormal
	switch byPriority := s.config.Priority == ServiceTier; {
	case byPriority && r.Priority < sdk.PriorityNormal:
		return "flex"
	case own == "flex", own == "default", high && (own == "priority" || own == "scale"):
		return own
	case byPriority && high:
		return "priority"
	}
	return ""
}
