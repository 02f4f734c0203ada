// Package requestkey names the request keys that both the server and the upstream engine must know, so that each
// is listed once. Start at [Samplers].
//
// A sampling parameter reaches an engine in one of two ways:
//
//   - The few that every server has are fields of [sdk.Sampling], and rows of [Samplers]. The API, the config's
//     defaults and the upstream engine all work from that table.
//   - Any other travels as JSON in [sdk.Request.Extra], and the protocol does not change for it. To add one, declare it
//     in the engine's [sdk.Plugin.Params], which also makes it a key of the config's defaults. If it changes the reply,
//     or has several spellings, give it a row in engineKeys, in api/internal/wire.
//
// It is not public API. It is outside internal/ only because both the server and an engine use it.
package requestkey

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/tacho/tacho/sdk"
)

// Sampler describes one numeric field of [sdk.Sampling].
type Sampler struct {
	// Spellings are the request keys that set it. The first is its name, which the config uses too.
	Spellings []string
	// Min and Max bound the value in a request.
	Min, Max float64
	field
}

// Samplers has a row for each field of [sdk.Sampling] except LogitBias and Seed, whose values do not fit in a float64.
var Samplers = []Sampler{
	{[]string{"temperature"}, 0, 100, fieldAt(func(s *sdk.Sampling) *sdk.Opt[float64] { return &s.Temperature })},
	{[]string{"top_k"}, -1, math.MaxInt32, fieldAt(func(s *sdk.Sampling) *sdk.Opt[int] { return &s.TopK })},
	{[]string{"top_p"}, 0, 1, fieldAt(func(s *sdk.Sampling) *sdk.Opt[float64] { return &s.TopP })},
	{[]string{"min_p"}, 0, 1, fieldAt(func(s *sdk.Sampling) *sdk.Opt[float64] { return &s.MinP })},
	{RepeatPenalty, 0.01, 100, fieldAt(func(s *sdk.Sampling) *sdk.Opt[float64] { return &s.RepeatPenalty })},
	{[]string{"presence_penalty"}, -2, 2, fieldAt(func(s *sdk.Sampling) *sdk.Opt[float64] { return &s.PresencePenalty })},
	{[]string{"frequency_penalty"}, -2, 2, fieldAt(func(s *sdk.Sampling) *sdk.Opt[float64] { return &s.FrequencyPenalty })},
}

// Each of these lists the spellings of one parameter, with its name first.
var (
	RepeatPenalty = []string{"repeat_penalty", "repetition_penalty", "rep_pen"}
	RepeatWindow  = []string{"repeat_last_n", "penalty_range", "repetition_range", "repetition_penalty_range", "rep_pen_range"}
	DRYWindow     = []string{"dry_penalty_last_n", "dry_range"}
)

// EffortLevels are the values of [sdk.Chat.Effort] that clients send, from least to most.
var EffortLevels = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// Name is the sampler's usual spelling.
func (s Sampler) Name() string { return s.Spellings[0] }

// FindSampler returns the sampler that has this spelling.
func FindSampler(spelling string) (Sampler, bool) {
	i := slices.IndexFunc(Samplers, func(s Sampler) bool { return slices.Contains(s.Spellings, spelling) })
	if i < 0 {
		return Sampler{}, false
	}
	return Samplers[i], true
}

// DRYWindowValue converts a value of [DRYWindow] that was sent under this spelling to what dry_penalty_last_n takes.
// tabbyAPI's dry_range means the whole context by 0, where llama.cpp means none of it.
func DRYWindowValue(spelling string, value json.RawMessage) json.RawMessage {
	if n, err := strconv.ParseFloat(string(value), 64); spelling == "dry_range" && err == nil && n == 0 {
		return json.RawMessage("-1")
	}
	return value
}

// field reads and writes one field of [sdk.Sampling] as a float64, whatever its own type.
type field struct {
	// Integer says that the field takes only whole numbers.
	Integer bool
	Get     func(*sdk.Sampling) sdk.Opt[float64]
	Set     func(*sdk.Sampling, sdk.Opt[float64])
}

func fieldAt[T int | float64](at func(*sdk.Sampling) *sdk.Opt[T]) field {
	_, integer := any(T(0)).(int)
	return field{
		Integer: integer,
		Get:     func(s *sdk.Sampling) sdk.Opt[float64] { return convert[float64](*at(s)) },
		Set:     func(s *sdk.Sampling, value sdk.Opt[float64]) { *at(s) = convert[T](value) },
	}
}

func convert[To, From int | float64](o sdk.Opt[From]) sdk.Opt[To] {
	if value, ok := o.Get(); ok {
		return sdk.Some(To(value))
	}
	return sdk.Opt[To]{}
}
