package deltanet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
)

const normEpsilon = 1e-6

// sample is a random layer, and the inputs of a sequence.
type sample struct {
	*model.DeltaNet
	vectors      map[string][]float32
	qkv, z, a, b []float32
}

func noise(random *rand.Rand, n int, size float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(size * random.NormFloat64())
	}
	return values
}

func newSample(keyHeads, group, keySize, valueSize, taps, tokens int) *sample {
	random, heads := rand.New(rand.NewPCG(1, 2)), keyHeads*group
	channels := 2*keyHeads*keySize + heads*valueSize
	// The heads range from those that forget at once to those that hardly do.
	rates := make([]float32, heads)
	for i := range rates {
		rates[i] = []float32{-5, 3, -1}[i%3]
	}
	return &sample{
		DeltaNet: &model.DeltaNet{
			KeyHeads: keyHeads, ValueHeads: heads, KeySize: keySize, ValueSize: valueSize, QKV: model.Linear{Out: channels}, Z: model.Linear{Out: heads * valueSize},
			Convolution: model.Vector{Name: "taps", Taps: taps}, ALog: model.Vector{Name: "rates"}, DtBias: model.Vector{Name: "bias"}, Norm: model.Vector{Name: "norm"},
		},
		vectors: map[string][]float32{"taps": noise(random, channels*taps, 0.7), "rates": rates, "bias": noise(random, heads, 1), "norm": noise(random, valueSize, 1)},
		qkv:     noise(random, tokens*channels, 1), z: noise(random, tokens*heads*valueSize, 1), a: noise(random, tokens*heads, 2), b: noise(random, tokens*heads, 2),
	}
}

func (s *sample) layer() *Layer {
	return NewLayer(s.DeltaNet, func(v model.Vector) []float32 { return s.vectors[v.Name] }, normEpsilon)
}

func (s *sample) tokens() int { return len(s.a) / s.ValueHeads }

// recur computes the delta rule by its definition, one token at a time.
func (s *sample) recur() (out []float64) {
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	dot := func(a, b []float64) (sum float64) {
		for i := range a {
			sum += a[i] * b[i]
		}
		return sum
	}
	// columns holds the columns of every head's state matrix S.
	columns, taps := make([][]float64, s.Z.Out), s.Convolution.Taps
	for i := range columns {
		columns[i] = make([]float64, s.KeySize)
	}
	for t := range s.tokens() {
		x := make([]float64, s.QKV.Out)
		for i := range x {
			for tap := max(taps-1-t, 0); tap < taps; tap++ {
				x[i] += float64(s.vectors["taps"][i*taps+tap] * s.qkv[(t+1-taps+tap)*len(x)+i])
			}
			x[i] *= sigmoid(x[i])
		}
		vectors := slices.Collect(slices.Chunk(x[:2*s.KeyHeads*s.KeySize], s.KeySize))
		for _, vector := range vectors {
			length := math.Sqrt(dot(vector, vector) + model.UnitEpsilon)
			for i := range vector {
				vector[i] /= length
			}
		}
		for h := range s.ValueHeads {
			at, keyHead := t*s.ValueHeads+h, h*s.KeyHeads/s.ValueHeads
			q, k, y := vectors[keyHead], vectors[s.KeyHeads+keyHead], make([]float64, s.ValueSize)
			decay := math.Pow(1+math.Exp(float64(s.a[at]+s.vectors["bias"][h])), -math.Exp(float64(s.vectors["rates"][h])))
			for j := range y {
				column := columns[h*s.ValueSize+j]
				u := sigmoid(float64(s.b[at])) * (x[len(x)-s.Z.Out+h*s.ValueSize+j] - decay*dot(column, k))
				for i := range column {
					column[i] = decay*column[i] + k[i]*u
				}
				y[j] = dot(column, q) / math.Sqrt(float64(s.KeySize))
			}
			for j := range y {
				z := float64(s.z[at*s.ValueSize+j])
				out = append(out, y[j]/math.Sqrt(dot(y, y)/float64(len(y))+normEpsilon)*float64(s.vectors["norm"][j])*z*sigmoid(z))
			}
		}
	}
	return out
}

// problem returns the work for a span, with copies of its inputs.
func (s *sample) problem(l *Layer, span Span) Problem {
	rows := func(all []float32, width int) []float32 {
		return slices.Clone(all[span.Before.Len*width : span.After.Len*width])
	}
	return Problem{l, []Span{span}, rows(s.qkv, s.QKV.Out), rows(s.z, s.Z.Out), rows(s.a, s.ValueHeads), rows(s.b, s.ValueHeads)}
}

// dirty returns a state full of NaNs, the worst that an earlier sequence could leave.
func dirty(l *Layer) []float32 { return slices.Repeat([]float32{float32(math.NaN())}, l.Floats()) }

func eachCase(t *testing.T, test func(t *testing.T, s *sample, d *Driver, whole []float32)) {
	threads := team.New(2)
	defer threads.Close()
	for _, s := range []*sample{newSample(1, 2, 128, 128, 4, 70), newSample(3, 1, 5, 21, 1, 150), newSample(2, 3, 22, 64, 16, 150)} {
		for _, set := range kernel.Available() {
			t.Run(fmt.Sprint(set.Name, " ", s.KeySize), func(t *testing.T) {
				d, l := New(set, threads), s.layer()
				p := s.problem(l, Span{State: dirty(l), After: kv.Extent{Committed: s.tokens(), Len: s.tokens()}})
				d.Run(p)
				test(t, s, d, p.Z)
			})
		}
	}
}

func TestChunksGiveTheRecurrence(t *testing.T) {
	eachCase(t, func(t *testing.T, s *sample, _ *Driver, whole []float32) {
		require.InDeltaSlice(t, s.recur(), whole, 2e-3)
	})
}

func TestStepsDraftsAndMovesChangeNoBit(t *testing.T) {
	eachCase(t, func(t *testing.T, s *sample, d *Driver, whole []float32) {
		random, l := rand.New(rand.NewPCG(3, 4)), s.layer()
		for range 6 {
			state, at := dirty(l), kv.Extent{}
			for at.Len < s.tokens() {
				end := min(at.Len+1+random.IntN(1+random.IntN(40)), s.tokens())
				after := kv.Extent{Committed: max(at.Committed, end-random.IntN(2)*random.IntN(kv.Rollback+1)), Len: end}
				right := end
				if random.IntN(2) == 0 {
					right = after.Committed + random.IntN(end-after.Committed+1)
				}
				p, kept := s.problem(l, Span{State: state, Before: at, After: after}), max(right-at.Len, 0)
				wrong := p.QKV[kept*s.QKV.Out:]
				copy(wrong, noise(random, len(wrong), 1))
				d.Run(p)
				require.True(t, slices.Equal(whole[at.Len*s.Z.Out:][:kept*s.Z.Out], p.Z[:kept*s.Z.Out]), "from %v to %v", at, after)

				var saved []float32
				at = kv.Extent{Committed: after.Committed, Len: right}
				l.Live(state, at, func(live []float32) { saved = append(saved, live...) })
				require.Len(t, saved, l.LiveFloats(at))
				state = dirty(l)
				l.Live(state, at, func(live []float32) { saved = saved[copy(live, saved):] })
			}
		}
	})
}

// BenchmarkQwen is a token's time in the 18 layers of Qwen3.5-2B, on one thread.
func BenchmarkQwen(b *testing.B) {
	const layers = 18
	s := newSample(16, 1, 128, 128, 4, 256)
	for _, set := range kernel.Available() {
		for _, c := range []struct{ streams, tokens int }{{1, 256}, {1, 1}, {8, 1}} {
			b.Run(fmt.Sprintf("%s %+v", set.Name, c), func(b *testing.B) {
				d, l := New(set, team.New(1)), s.layer()
				p, states, at := s.problem(l, Span{After: kv.Extent{Len: 256}}), make([]float32, layers*c.streams*l.Floats()), kv.Extent{}
				clear(states)
				for b.Loop() {
					after := kv.Extent{Committed: at.Len + c.tokens, Len: at.Len + c.tokens}
					for layer := range layers {
						p.Spans = p.Spans[:0]
						for stream := range c.streams {
							p.Spans = append(p.Spans, Span{part(states, layer*c.streams+stream, l.Floats()), at, after, stream})
						}
						copy(p.Z, s.z[:c.streams*c.tokens*s.Z.Out])
						d.Run(p)
					}
					at = after
				}
				b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*c.streams*c.tokens), "µs/token")
			})
		}
	}
}
