package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestSlotsAreBelievedOnlyFromServersThatKnow(t *testing.T) {
	for _, c := range []struct {
		kind   *kind
		option sdk.Opt[int]
		props  string
		want   int
	}{
		{kind: llama, props: `{"total_slots":3}`, want: 3}, {kind: tacho, props: `{"total_slots":3}`, want: 3},
		{kind: llama, props: `{"role":"router"}`}, {kind: tacho, props: `{"total_slots":null}`}, {kind: llama, props: `{"total_slots":-1}`},
		{kind: tabby, props: `{"total_slots":1}`}, {kind: generic, props: `{"total_slots":1}`},
		{kind: llama, option: sdk.Some(0), props: `{"total_slots":3}`}, {kind: vLLM, option: sdk.Some(256), want: 256},
	} {
		m := newMock(t, Config{Slots: c.option}, map[string]string{"/props": c.props})
		slots, err := m.slots(t.Context(), &identity{kind: c.kind})
		require.NoError(t, err)
		require.Equal(t, c.want, slots, "%s %s", c.kind.name, c.props)
	}
}

// A flood that comes before the next good check would otherwise queue in the server, ahead of every other key.
func TestAFailedCheckKeepsTheSlots(t *testing.T) {
	for _, gone := range []string{"/v1/models", "/props"} {
		m := newMock(t, Config{}, map[string]string{"/v1/models": `{"data":[{"id":"m","owned_by":"llamacpp"}]}`, "/props": `{"total_slots":1}`})
		require.NoError(t, m.Probe(t.Context()))
		delete(m.pages, gone)
		require.Equal(t, gone == "/props", m.Probe(t.Context()) == nil)

		left, leave := context.WithCancel(t.Context())
		leave()
		second := func(func(sdk.Event) error) (sdk.Result, error) {
			return m.gate.Generate(left, &sdk.Request{}, nil, func(func(sdk.Event) error) (sdk.Result, error) {
				return sdk.Result{}, errors.New("it got a second slot")
			})
		}
		_, err := m.gate.Generate(t.Context(), &sdk.Request{}, nil, second)
		require.NoError(t, err, gone)
	}
}

func TestPriorities(t *testing.T) {
	const flex, usual, ahead = `{"service_tier":"flex"}`, `{"service_tier":"default"}`, `{"service_tier":"priority"}`
	none := [3]string{"{}", "{}", "{}"}
	for _, c := range []struct {
		kind         *kind
		option, tier string
		// want is for a low, a normal and a high priority.
		want [3]string
	}{
		{llama, "", "", none}, {vLLM, "", "flex", none}, {sglang, "", "", none}, {generic, "", "", none}, {generic, "", "ultrafast", none},
		{tacho, "", "", [3]string{`{"priority":100}`, "{}", "{}"}},
		{vLLM, LowerFirst, "", [3]string{`{"priority":100}`, `{"priority":0}`, `{"priority":-100}`}},
		{sglang, HigherFirst, "", [3]string{`{"priority":-100}`, `{"priority":0}`, `{"priority":100}`}},
		{generic, "", "flex", [3]string{flex, flex, flex}}, {generic, "", "priority", [3]string{"{}", "{}", ahead}},
		{generic, ServiceTier, "", [3]string{flex, "{}", ahead}}, {generic, ServiceTier, "default", [3]string{flex, usual, usual}},
	} {
		m := ready(t, c.kind, events(finished))
		m.config.Priority = c.option
		// The client tries to raise its own priority.
		extra := sdk.Extra{"priority": json.RawMessage("-5"), "Priority": json.RawMessage("-5"), "SERVICE_TIER": json.RawMessage(`"priority"`)}
		if c.tier != "" {
			extra["service_tier"] = json.RawMessage(`"` + c.tier + `"`)
		}
		for i, want := range c.want {
			require.NoError(t, m.ask(t, sdk.Request{Tenant: "t", Priority: sdk.PriorityLow + sdk.Priority(i), Extra: extra}).err)
			got := m.bodies[i].Get("{priority,Priority,service_tier,SERVICE_TIER,user,safety_identifier}").Raw
			require.Equal(t, want, got, "%s %q %q", c.kind.name, c.option, c.tier)
		}
	}
}

func TestVectorsHaveAPriority(t *testing.T) {
	m := ready(t, tacho, answer{http.StatusOK, `{"data":[{"embedding":[1]}],"results":[{"relevance_score":1}]}`})
	_, err := m.Embed(t.Context(), &sdk.EmbedRequest{Inputs: make([]sdk.Part, 1), Priority: sdk.PriorityLow})
	require.NoError(t, err)
	_, err = m.Rerank(t.Context(), &sdk.RerankRequest{Documents: []string{"a"}, Priority: sdk.PriorityLow})
	require.NoError(t, err)
	require.Equal(t, []string{"100", "100"}, []string{m.bodies[0].Get("priority").Raw, m.bodies[1].Get("priority").Raw})
}

func TestARefusedPriorityFailsNoRequest(t *testing.T) {
	for way, refusal := range map[string]string{
		LowerFirst:  `{"error":{"message":"Got priority 100 but Priority scheduling is not enabled."}}`,
		ServiceTier: `{"error":{"message":"This model has no such tier.","param":"service_tier"}}`,
	} {
		m := ready(t, generic, answer{http.StatusBadRequest, refusal}, events(finished))
		m.config.Priority = way
		require.NoError(t, m.ask(t, sdk.Request{Priority: sdk.PriorityLow}).err)
		require.Equal(t, "{}", m.bodies[1].Get("{priority,service_tier}").Raw)
	}
}

func TestAnotherTachoNamesItsWaits(t *testing.T) {
	ask := func(explain string) sdk.Timings {
		m := ready(t, tacho, events(finished, `{"timings":{"prompt_n":5,"prompt_ms":20,"predicted_n":3,"predicted_ms":30,"queue_ms":10},"explain":`+explain+`}`))
		o := m.ask(t, sdk.Request{})
		require.True(t, m.bodies[0].Get("explain").Bool())
		return o.Timings
	}
	took := func(ms time.Duration) sdk.Opt[time.Duration] { return sdk.Some(ms * time.Millisecond) }
	want := sdk.Timings{Queue: took(10), Prefill: took(20), Decode: took(30), DecodeTokens: 2}
	require.Equal(t, want, ask(`{"busy_ms":11}`))
	want.Busy, want.Prefix, want.Restore, want.PrefillWait = took(1), took(2), took(3), took(4)
	want.OthersPrefill, want.Preempted, want.BatchSize = took(5), took(6), sdk.Some(1.5)
	require.Equal(t, want, ask(`{"busy_ms":1,"prefix_ms":2,"restore_ms":3,"prompt_wait_ms":4,"others_prefill_ms":5,"preempted_ms":6,"batch_size":1.5}`))
}

// This only writes bodies, and sends none.
func TestOpenAIGetsTheTenantUnlessTheClientNamesItsUser(t *testing.T) {
	s := New(Address{host: "api.openai.com"}, Config{})
	write := func(r sdk.Request) object {
		_, body, err := s.openAIRequest(&identity{kind: generic}, &r)
		require.NoError(t, err)
		return body
	}
	chat, own := &sdk.Chat{}, json.RawMessage(`"ann"`)
	first := write(sdk.Request{Chat: chat, Tenant: "a"})["safety_identifier"]
	require.Len(t, first, 64)
	require.NotEqual(t, first, write(sdk.Request{Chat: chat, Tenant: "b"})["safety_identifier"])
	for _, key := range []string{"user", "safety_identifier"} {
		body := write(sdk.Request{Chat: chat, Tenant: "a", Extra: sdk.Extra{key: own}})
		require.Equal(t, own, body[key])
		require.NotEqual(t, first, body["safety_identifier"])
	}
	require.NotContains(t, write(sdk.Request{Chat: chat}), "safety_identifier")
	require.NotContains(t, write(sdk.Request{Tenant: "a"}), "safety_identifier", "a text completion has no such key")
}
