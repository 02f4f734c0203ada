package launch

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

// CancelGrace is how long a cancelled request waits for its Result: enough for one step of a large model on a CPU.
const CancelGrace = 3 * time.Minute

// maxEventBytes bounds one message of a reply.
const maxEventBytes = 4 << 20

func (p *Process) describe(ctx context.Context) error {
	d, err := p.engine.Describe(ctx, &pb.DescribeRequest{})
	p.Plugin = sdk.Plugin{
		Name: d.GetName(), Version: d.GetVersion(),
		Options: wire.Map(d.GetOptions(), fieldFromWire), Params: wire.Map(d.GetParams(), fieldFromWire),
		AnyParams: d.GetAnyParams(), Abilities: abilitiesFromWire(d.GetAbilities()),
		Inspect: p.inspect, Prepare: p.prepare, Open: p.open,
	}
	p.prepares = d.GetPrepares()
	return p.failure(ctx, err)
}

func (p *Process) inspect(ctx context.Context, m sdk.ModelSpec) (sdk.Info, error) {
	spec, err := specToWire(m)
	if err != nil {
		return sdk.Info{}, err
	}
	response, err := p.engine.Inspect(ctx, &pb.InspectRequest{Model: spec})
	return infoFromWire(response.GetInfo()), p.failure(ctx, err)
}

func (p *Process) prepare(ctx context.Context, r sdk.OpenRequest) error {
	if !p.prepares {
		return nil
	}
	_, err := p.load(ctx, r, p.engine.Prepare)
	return err
}

func (p *Process) open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	info, err := p.load(ctx, r, p.engine.Open)
	if err != nil {
		return nil, err
	} else if info == nil {
		return nil, sdk.Errorf(sdk.Internal, "the engine ended Open without an info")
	}
	return &remote{Process: p, info: infoFromWire(info)}, nil
}

type loadCall func(context.Context, *pb.OpenRequest, ...grpc.CallOption) (pb.Engine_OpenClient, error)

// load follows a call to Prepare or Open. The info is nil if the call ends without one.
func (p *Process) load(ctx context.Context, r sdk.OpenRequest, call loadCall) (*pb.Info, error) {
	spec, err := specToWire(r.Model)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := call(ctx, &pb.OpenRequest{Model: spec, Dir: r.Dir})
	for err == nil {
		var response *pb.OpenResponse
		response, err = stream.Recv()
		switch kind := response.GetKind().(type) {
		case *pb.OpenResponse_Stage:
			if r.Progress != nil {
				r.Progress(printable(kind.Stage))
			}
		case *pb.OpenResponse_Relaunch:
			return nil, &sdk.Relaunch{Env: kind.Relaunch.GetEnv()}
		case *pb.OpenResponse_Info:
			return kind.Info, nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return nil, p.failure(ctx, err)
}

// remote is a Backend in another process.
type remote struct {
	*Process
	info sdk.Info
	// calls gives each Embed and Rerank the number by which Cancel names it.
	calls atomic.Uint64
}

var _ interface {
	sdk.Backend
	sdk.Tokenizer
	sdk.Scorer
	sdk.StatsReporter
	sdk.Embedder
	sdk.Reranker
	sdk.CacheLimiter
} = (*remote)(nil)

func (b *remote) Info() sdk.Info { return b.info }

func (b *remote) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	return b.generate(ctx, r, nil, emit)
}

func (b *remote) Score(ctx context.Context, r *sdk.Request, s sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	return b.generate(ctx, r, scoringToWire(s), emit)
}

// generate returns no counts with an error. The caller has them from the events, which it has checked.
func (b *remote) generate(ctx context.Context, r *sdk.Request, scoring *pb.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	request := requestToWire(r)
	request.Scoring = scoring
	// The stream outlives ctx, because cancelling is a message that the engine answers.
	streamCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	stream, err := b.engine.Generate(streamCtx, grpc.MaxCallRecvMsgSize(maxEventBytes))
	if err != nil {
		return sdk.Result{}, b.failure(ctx, err)
	}
	// On io.EOF the stream has failed, and Recv tells why.
	if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
		return sdk.Result{}, b.failure(ctx, err)
	}
	defer context.AfterFunc(ctx, func() {
		_ = stream.CloseSend()
		select {
		case <-streamCtx.Done():
		case <-time.After(CancelGrace):
			abandon()
		}
	})()
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return sdk.Result{}, sdk.Errorf(sdk.Internal, "the engine ended a reply without a result")
		} else if err != nil {
			return sdk.Result{}, b.failure(ctx, err)
		}
		if result := response.GetResult(); result != nil {
			return resultFromWire(result), nil
		}
		event := eventFromWire(response)
		if event == nil {
			continue
		}
		if err := emit(event); err != nil {
			return sdk.Result{}, err
		}
	}
}

func (b *remote) Tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	response, err := b.engine.Tokenize(ctx, &pb.TokenizeRequest{Prompt: wire.Map(prompt, partToWire)})
	return response.GetIds(), b.failure(ctx, err)
}

func (b *remote) Detokenize(ctx context.Context, ids []int32) ([][]byte, error) {
	response, err := b.engine.Detokenize(ctx, &pb.DetokenizeRequest{Ids: ids})
	return response.GetPieces(), b.failure(ctx, err)
}

func (b *remote) Stats(ctx context.Context) (sdk.Stats, error) {
	response, err := b.engine.Stats(ctx, &pb.StatsRequest{})
	return statsFromWire(response), b.failure(ctx, err)
}

func (b *remote) LimitCache(ctx context.Context, ram int64) error {
	_, err := b.engine.LimitCache(ctx, &pb.LimitCacheRequest{RamBytes: ram})
	return b.failure(ctx, err)
}

func (b *remote) Close(ctx context.Context) error {
	_, err := b.engine.Close(ctx, &pb.CloseRequest{})
	return b.failure(ctx, err)
}
