package sample

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/tacho/tacho/sdk"
)

// Settings is a request's sampling with every default filled in.
type Settings struct {
	Temperature, TypicalP, TopP, MinP float64
	// These two are off at 0 and below.
	TopK      int
	TopNSigma float64
	// With XTCProbability, all but the least likely of the tokens that reach XTCThreshold are dropped.
	XTCProbability, XTCThreshold float64
	// RepeatPenalty applies to the last RepeatWindow tokens of prompt and reply; a negative window is all.
	RepeatPenalty float64
	RepeatWindow  int
	// These two apply to the reply's tokens only, as OpenAI defines them.
	PresencePenalty, FrequencyPenalty float64
	DRY                               DRY
	Bias                              map[int32]float64
	// Allowed, unless it is empty, lists the only tokens that may be picked.
	Allowed []int32
	// BadWords are runs of tokens that the reply must not complete.
	BadWords [][]int32
	// Suppressed are the tokens that the model must never write.
	Suppressed []int32
	// Ends are banned until the reply has MinTokens tokens, unless nothing else is possible.
	Ends      []int32
	MinTokens int
	Seed      uint64
	// InfillText is a token's text for the infill sampler, and is empty for a control token.
	InfillText func(id int32) string
	infills    bool
	// order is nil unless [Settings.Arrange] has changed it.
	order []Stage
}

// Resolve fills what the request left out from the checkpoint's defaults, then from llama.cpp's.
func Resolve(request, checkpoint sdk.Sampling) Settings {
	checkpoint = usable(checkpoint)
	return Settings{
		Temperature:      request.Temperature.Else(checkpoint.Temperature).Or(0.8),
		TopK:             request.TopK.Else(checkpoint.TopK).Or(40),
		TopP:             request.TopP.Else(checkpoint.TopP).Or(0.95),
		MinP:             request.MinP.Else(checkpoint.MinP).Or(0.05),
		RepeatPenalty:    request.RepeatPenalty.Else(checkpoint.RepeatPenalty).Or(1),
		RepeatWindow:     64,
		TypicalP:         1,
		XTCThreshold:     0.1,
		DRY:              DRY{Base: 1.75, AllowedLength: 2, Window: 64, Breakers: []string{"\n", ":", `"`, "*"}},
		PresencePenalty:  request.PresencePenalty.Or(0),
		FrequencyPenalty: request.FrequencyPenalty.Or(0),
		Bias:             request.LogitBias,
		Seed:             request.Seed.Or(rand.Uint64()),
	}
}

// usable drops the checkpoint's defaults that are out of range. They are not worth refusing a model over.
func usable(s sdk.Sampling) sdk.Sampling {
	return sdk.Sampling{
		Temperature:   within(s.Temperature, 0, math.MaxFloat32),
		TopK:          within(s.TopK, 0, math.MaxInt32),
		TopP:          within(s.TopP, 0, 1),
		MinP:          within(s.MinP, 0, 1),
		RepeatPenalty: within(s.RepeatPenalty, math.SmallestNonzeroFloat32, math.MaxFloat32),
	}
}

func within[T int | float64](o sdk.Opt[T], low, high T) sdk.Opt[T] {
	if v, _ := o.Get(); v >= low && v <= high {
		return o
	}
	return sdk.Opt[T]{}
}

// Sampler picks the tokens of one reply. A pick depends only on the logits, the history and the seed,
// so a draft can be rolled back with nothing to undo.
type Sampler struct {
	Settings
	promptLen int
	// breaking caches which tokens hold one of DRY's breakers.
	breaking map[int32]bool

	// The rest is scratch space.
	end                         int32
	changed, candidates, border []Candidate
	counts                      map[int32]int
	known                       map[int32]float32
	text                        []byte
	row, allowed                []float32
}

// New returns a sampler for the reply to a prompt of that length.
func New(s Settings, promptLen int) *Sampler {
	return &Sampler{Settings: s, promptLen: promptLen, breaking: map[int32]bool{}, counts: map[int32]int{}, known: map[int32]float32{}}
}

// Pick chooses the token that follows history, in llama.cpp's order: bias and penalties, DRY, top-n-sigma,
// top-k, typical, top-p, min-p, XTC, temperature. A token whose logit is −Inf is never chosen, and Pick reports
// false if that leaves none. It changes logits while it runs. Negative ids in history are the cells of images.
func (s *Sampler) Pick(logits []float32, history []int32) (int32, bool) {
	if len(s.Allowed) > 0 {
		logits = s.onlyAllowed(logits)
	}
	if len(history)-s.promptLen < s.MinTokens {
		if id, ok := s.pick(logits, history, s.Ends); ok {
			return id, true
		}
	}
	return s.pick(logits, history, nil)
}

func (s *Sampler) pick(logits []float32, history, banned []int32) (int32, bool) {
	s.adjustInPlace(logits, history, banned)
	defer s.restore(logits)
	if s.infills {
		s.findEnd(func(id int32) float32 {
			if int(id) >= len(logits) { // A draft model's row may be narrower.
				return impossible
			}
			return logits[id]
		})
	}
	position, xtc := s.noise(history)
	var candidates []Candidate
	temperature := s.Temperature
	if s.order == nil {
		candidates = s.truncate(logits, xtc)
	} else {
		candidates, temperature = s.truncateInOrder(logits, history, xtc), 1
	}
	if len(candidates) == 0 {
		return 0, false
	}
	return draw(candidates, position, temperature), true
}

// noise returns the hash from which the next token's randomness comes, and whether XTC applies. Tokens use position+id
// and XTC uses position−1, so the two are independent.
func (s *Sampler) noise(history []int32) (position uint64, xtc bool) {
	position = mix(mix(s.Seed) + uint64(len(history)-s.promptLen))
	return position, uniform(mix(position-1)) < s.XTCProbability
}

// draw samples by the Gumbel-max trick, which draws exactly from the softmax. The noise depends only on the seed, the
// position and the token, so a draft model with the same seed agrees with the target as often as their logits do.
func draw(candidates []Candidate, position uint64, temperature float64) int32 {
	best := likeliest(candidates)
	if temperature == 0 {
		return best.ID
	}
	winner, highest := best.ID, math.Inf(-1)
	for _, c := range candidates {
		gap, hash := float64(c.Logit-best.Logit)/temperature, mix(position+uint64(c.ID))
		// The hash's leading ones bound the noise, which spares most tokens two logarithms.
		if gap+float64(bits.LeadingZeros64(^hash)+1)*math.Ln2 < highest {
			continue
		}
		if score := gap - math.Log(-math.Log(uniform(hash))); score > highest {
			winner, highest = c.ID, score
		}
	}
	return winner
}

// uniform lies strictly between 0 and 1.
func uniform(hash uint64) float64 { return (float64(hash>>12) + 0.5) / (1 << 52) }

// mix is SplitMix64's output function.
func mix(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
