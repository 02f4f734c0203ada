package launch

import (
	"context"
	"time"

	"google.golang.org/grpc/status"

	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
)

// costGrace is how long a cancelled Embed or Rerank waits for the engine to say what it had computed.
const costGrace = 5 * time.Second

func (b *remote) Embed(ctx context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	request := embedRequestToWire(*r)
	request.Call = b.calls.Add(1)
	callCtx, done := b.cancelByMessage(ctx, request.GetCall())
	defer done()
	response, err := b.engine.Embed(callCtx, request)
	if err != nil {
		usage, timings := costIn(err)
		return sdk.Embeddings{Usage: usage, Timings: timings}, b.failure(ctx, err)
	}
	return embeddingsFromWire(response), nil
}

func (b *remote) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	request := rerankRequestToWire(*r)
	request.Call = b.calls.Add(1)
	callCtx, done := b.cancelByMessage(ctx, request.GetCall())
	defer done()
	response, err := b.engine.Rerank(callCtx, request)
	if err != nil {
		usage, timings := costIn(err)
		return sdk.Ranking{Usage: usage, Timings: timings}, b.failure(ctx, err)
	}
	return rankingFromWire(response), nil
}

// cancelByMessage returns the context for a call that outlives ctx, so that its counts still arrive.
func (b *remote) cancelByMessage(ctx context.Context, call uint64) (_ context.Context, done func()) {
	callCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		defer abandon()
		grace, cancel := context.WithTimeout(callCtx, costGrace)
		defer cancel()
		if _, err := b.engine.Cancel(grace, &pb.CancelRequest{Call: call}); err == nil {
			<-grace.Done()
		}
	})
	return callCtx, func() {
		stop()
		abandon()
	}
}

// costIn reads what a failed call had computed.
func costIn(err error) (usage sdk.Usage, timings sdk.Timings) {
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *pb.Usage:
			usage = usageFromWire(detail)
		case *pb.Timings:
			timings = timingsFromWire(detail)
		}
	}
	return usage, timings
}
