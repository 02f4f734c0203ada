package sdk

import (
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

// The wire*.go files convert what an engine sends and receives. The files of the same names in launch do the reverse.

func optFromWire[T, W wire.Number](p *W) Opt[T] {
	if p == nil {
		return Opt[T]{}
	}
	return Some(T(*p))
}

func durationToWire(o Opt[time.Duration]) *durationpb.Duration {
	if !o.set {
		return nil
	}
	return durationpb.New(o.value)
}

func valuesFromWire(s *structpb.Struct) Values {
	if len(s.GetFields()) == 0 {
		return nil
	}
	return s.AsMap()
}

func errorToWire(err error, more ...protoadapt.MessageV1) error {
	if err == nil {
		return nil
	}
	e := AsError(err)
	// A native library's message may hold any bytes, and a protobuf string may not.
	message := strings.ToValidUTF8(e.Message, "\uFFFD")
	typed := &pb.Error{
		Kind: pb.Error_Kind(e.Kind), Message: message, Param: e.Param,
		PromptTokens: int64(e.PromptTokens), ContextTokens: int64(e.ContextTokens),
	}
	s, err := status.New(codes.Unknown, message).WithDetails(append([]protoadapt.MessageV1{typed}, more...)...)
	if err != nil {
		return err
	}
	return s.Err()
}
