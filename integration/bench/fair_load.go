package main

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

// requestSize is in SmolLM2's tokens, without the template's.
type requestSize struct{ in, out int }

// load is clients that each ask again as soon as they have their reply. No two prompts are alike.
type load struct {
	// tokens counts those that the server has prefilled and generated.
	tokens  atomic.Int64
	cancel  context.CancelFunc
	clients errgroup.Group
}

func startLoad(s *server, size requestSize, clients int) *load {
	ctx, cancel := context.WithCancel(interrupted)
	l := &load{cancel: cancel}
	for client := range clients {
		random := rand.New(rand.NewPCG(uint64(client), uint64(crc32.ChecksumIEEE([]byte(s.secret)))))
		l.clients.Go(func() error {
			for {
				_, err := countedReply(ctx, s, user(words(random, size.in)), size.out, func(n int64) { l.tokens.Add(n) })
				if ctx.Err() != nil {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
	}
	return l
}

// stop fails the benchmark if any request failed.
func (l *load) stop() {
	l.cancel()
	check(l.clients.Wait())
}

// countedReply streams a reply. For each chunk with new tokens, it reports how many more have been prefilled and generated.
func countedReply(ctx context.Context, s *server, messages []object, length int, computed func(int64)) (string, error) {
	var (
		reply               strings.Builder
		reported, generated int64
	)
	err := s.stream(ctx, object{"messages": messages, "timings_per_token": true}, length, func(chunk []byte) {
		fields := gjson.GetManyBytes(chunk, "choices.0.delta.content", "timings.prompt_n", "timings.predicted_n")
		if reply.WriteString(fields[0].Str); fields[2].Int() > generated {
			generated = fields[2].Int()
			computed(fields[1].Int() + generated - reported)
			reported = fields[1].Int() + generated
		}
	})
	return reply.String(), err
}
