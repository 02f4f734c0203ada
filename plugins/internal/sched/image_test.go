package sched

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// fakeTile has a byte for each cell.
type fakeTile string

// fakeImage makes a tile of each word, after the mark "z".
func fakeImage(file []byte) (vocab.Image, error) {
	image := vocab.Image{Digest: sha256.Sum256(file), Tokens: []int32{25}}
	for word := range strings.FieldsSeq(string(file)) {
		image.Tiles = append(image.Tiles, vocab.Tile{At: len(image.Tokens), Cells: len(word), Data: fakeTile(word)})
		image.Tokens = append(image.Tokens, slices.Repeat([]int32{vocab.ImageCell}, len(word))...)
	}
	return image, nil
}

func fakeCells(span Span) []int32 {
	cells := slices.Clone(span.Tokens)
	for i := range cells {
		if tile, ok := span.Tile.(fakeTile); ok {
			cells[i] = int32(tile[i]) + int32(min(i, 1))*kvcachetest.InsideTile
		}
		for id, scale := range span.Scales {
			cells[i] += 7 * int32(scale*10) << (8 * id) // A multiple of 7 keeps the same letter favoured.
		}
	}
	return cells
}

func withImage(before, image, after string, maxTokens int) *sdk.Request {
	request := greedy(before, maxTokens)
	request.Prompt = append(request.Prompt, sdk.Part{Image: []byte(image)}, sdk.Part{Text: after})
	return request
}

func (m *fakeModel) tilesComputed() (n int) {
	for _, step := range m.steps {
		if step[0].Tile != nil {
			n++
		}
	}
	return n
}

func TestImagesAndAdaptersChangeOnlyTheirOwnReplies(t *testing.T) {
	const repeatBias = 3.2
	images := []string{"aaaa bbbb", "aaaa bbbc", "aaaabbbb", "a", letters(1, 40)}
	adapters := [][]sdk.Adapter{nil, {{ID: 0, Scale: 1}}, {{ID: 0, Scale: 0.5}}, {{ID: 1, Scale: 1}, {ID: 0, Scale: 1}}}
	for name, set := range map[string]func(*fakeModel, *Config){
		"plain":     func(*fakeModel, *Config) {},
		"recurrent": func(m *fakeModel, _ *Config) { m.CanTruncate = false },
		"drafts": func(m *fakeModel, c *Config) {
			small := newFake(t)
			small.Salt, small.repeatBias, small.Model.Limits, small.cost = 1, 9, m.Model.Limits, cheap
			c.NGram, c.DraftModel = true, small
		},
	} {
		for _, capacity := range []int{4096, 150} {
			t.Run(fmt.Sprint(name, ", ", capacity, " cells"), func(t *testing.T) {
				m, config := newFake(t), Config{Context: 150, Parallel: 4}
				m.repeatBias, m.Capacity, m.adapters = repeatBias, capacity, 2
				set(m, &config)
				r, random := newRig(t, m, config), rand.New(rand.NewPCG(7, uint64(capacity)))
				calls := map[*sdk.Request]call{}
				for i := range 50 {
					request := withImage("abcabc", images[random.IntN(len(images))], "de", 1+random.IntN(50))
					if i%3 == 0 {
						request.Prompt = append(request.Prompt, sdk.Part{Image: []byte(images[random.IntN(len(images))])}, sdk.Part{Text: "f"})
					}
					request.Adapters = adapters[random.IntN(len(adapters))]
					if i%7 == 0 {
						cancelled := r.start(request)
						r.tick()
						r.tick()
						cancelled.cancel()
					}
					calls[request] = r.start(request)
					for range random.IntN(12) {
						r.tick()
					}
				}
				r.finishAll()
				drafted := 0
				for request, c := range calls {
					require.Equal(t, alone(t, repeatBias, *request).trace, c.reply(t).trace)
					drafted += c.reply(t).Usage.Accepted
				}
				require.Equal(t, config.NGram, drafted > 0)
			})
		}
	}
}

func TestTheCacheKnowsImagesByTheirContent(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 2})
	first, twin := r.start(withImage("abc", letters(1, 20)+" bbbb", "de", 3)), r.start(withImage("abc", letters(1, 20)+" bbbb", "fg", 3))
	r.finishAll()
	require.Equal(t, 3+1+24+2, first.reply(t).Usage.Prompt)
	require.Equal(t, sdk.Some(3+1+24), twin.reply(t).Usage.Cached)
	require.Equal(t, 2, r.fake.tilesComputed())

	other := r.ask(withImage("abc", letters(1, 20)+" bbbc", "de", 3))
	require.Equal(t, sdk.Some(3+1), other.Usage.Cached)
	require.NotEqual(t, first.reply(t).trace, other.trace)
}

func TestAnImageGetsHalfOfTheTime(t *testing.T) {
	m := newFake(t)
	m.cost = func(tokens int) time.Duration { return time.Duration(tokens) * time.Second }
	r := newRig(t, m, Config{Parallel: 2})
	neighbour := r.start(greedy("a", 500))
	r.tick()
	viewer := r.start(withImage("b", strings.Repeat(letters(1, 20)+" ", 5), "c", 1))
	for !viewer.job.out.ended {
		r.tick()
	}
	require.InDelta(t, 5*20, len(neighbour.job.Tokens), 20)
}

func TestImagesThatAreRefused(t *testing.T) {
	r := newRig(t, newFake(t), Config{Context: 30, Parallel: 1})
	refusal := func(request *sdk.Request, scoring *sdk.Scoring) error {
		_, err := r.newJob(t.Context(), request, scoring)
		return err
	}
	long := withImage("a", letters(1, 40), "b", 1)
	require.ErrorContains(t, refusal(long, nil), "43 tokens > 30")
	long.Prompt = slices.Repeat(long.Prompt, 3)
	require.ErrorContains(t, refusal(long, nil), "Counting stopped")
	require.ErrorContains(t, refusal(withImage("a", "b", "", 1), nil), "must not end with an image")
	require.ErrorContains(t, refusal(withImage("a", "b", "c", 1), &sdk.Scoring{}), "cannot be scored")
	r.vocab.ReadImage = nil
	require.ErrorContains(t, refusal(withImage("a", "b", "c", 1), nil), "takes no images")
}
