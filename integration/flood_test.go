package integration

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

// shape is a request's size in tokens.
type shape struct{ in, out int }

// flood is a key's clients, each of which asks again as soon as it has its reply.
type flood struct{ computed atomic.Int64 }

// tokens counts those that the server has prefilled and generated.
func (f *flood) tokens() int64 { return f.computed.Load() }

// startFlood runs until the test ends. No two prompts are alike.
func startFlood(t *testing.T, s *server, key string, size shape, clients int) *flood {
	var (
		f  flood
		wg sync.WaitGroup
	)
	t.Cleanup(wg.Wait)
	for client := range clients {
		random := rand.New(rand.NewPCG(uint64(client), uint64(key[0])))
		wg.Go(func() {
			for ctx := t.Context(); ; {
				_, err := streamReply(ctx, s, key, user(words(random, size.in)), size.out, func(n int) { f.computed.Add(int64(n)) })
				if ctx.Err() != nil || !assert.NoError(t, err) {
					return
				}
			}
		})
	}
	return &f
}

// streamReply tells of each chunk that has tokens, with how many more have been computed.
func streamReply(ctx context.Context, s *server, key string, messages []object, length int, computed func(int)) (string, error) {
	body := object{"messages": messages, "max_tokens": length, "ignore_eos": true, "temperature": 0, "stream": true, "timings_per_token": true}
	response, err := s.send(ctx, http.MethodPost, chatRoute, body, "Authorization", "Bearer secret-of-the-key-"+key)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var (
		reply      strings.Builder
		told, said int64
	)
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		figures := gjson.GetMany(strings.TrimPrefix(lines.Text(), "data: "), "choices.0.delta.content", "timings.prompt_n", "timings.predicted_n")
		if reply.WriteString(figures[0].Str); figures[2].Int() > said {
			said = figures[2].Int()
			computed(int(figures[1].Int() + said - told))
			told = figures[1].Int() + said
		}
	}
	if lines.Err() == nil && int(said) != length {
		return "", fmt.Errorf("a reply has status %d, and %d of %d tokens", response.StatusCode, said, length)
	}
	return reply.String(), lines.Err()
}

// words are one token each.
func words(random *rand.Rand, n int) string {
	common := strings.Fields("the old town by a river had many small houses and some boats which people used to carry wood or salt from one side to another every day")
	text := make([]string, n)
	for i := range text {
		text[i] = common[random.IntN(len(common))]
	}
	return strings.Join(text, " ")
}
