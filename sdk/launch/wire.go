package launch

import (
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

// The wire*.go files convert what the host sends and receives. The files of the same names in sdk do the reverse.

func optFromWire[T, W wire.Number](p *W) sdk.Opt[T] {
	if p == nil {
		return sdk.Opt[T]{}
	}
	return sdk.Some(T(*p))
}

func durationFromWire(d *durationpb.Duration) sdk.Opt[time.Duration] {
	if d == nil {
		return sdk.Opt[time.Duration]{}
	}
	return sdk.Some(d.AsDuration())
}

func errorFromWire(s *status.Status) *sdk.Error {
	for _, detail := range s.Details() {
		if e, ok := detail.(*pb.Error); ok {
			kind := sdk.ErrorKind(e.GetKind())
			if kind < sdk.Internal || kind > sdk.Unavailable {
				kind = sdk.Internal
			}
			return &sdk.Error{
				Kind: kind, Message: e.GetMessage(), Param: e.GetParam(),
				PromptTokens: int(e.GetPromptTokens()), ContextTokens: int(e.GetContextTokens()),
			}
		}
	}
	return &sdk.Error{Kind: sdk.Internal, Message: s.Message()}
}
