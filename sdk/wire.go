package sdk

import (
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/tacho/tacho/sdk/proto/v1"
)

// The wire_*.go files convert each type to protobuf and back. This one holds what they share.

func mapSlice[A, B any](in []A, convert func(A) B) []B {
	if len(in) == 0 {
		return nil
	}
	out := make([]B, len(in))
	for i, v := range in {
		out[i] = convert(v)
	}
	return out
}

type number interface{ int | int64 | uint64 | float64 }

func optToWire[W, T number](o Opt[T]) *W {
	if !o.set {
		return nil
	}
	return new(W(o.value))
}

func optFromWire[T, W number](p *W) Opt[T] {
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

func durationFromWire(d *durationpb.Duration) Opt[time.Duration] {
	if d == nil {
		return Opt[time.Duration]{}
	}
	return Some(d.AsDuration())
}

func valuesFromWire(s *structpb.Struct) Values {
	if len(s.GetFields()) == 0 {
		return nil
	}
	return s.AsMap()
}

func errorToWire(err error) error {
	if err == nil {
		return nil
	}
	e := AsError(err)
	// A native library's message may hold any bytes, and a protobuf string may not.
	message := strings.ToValidUTF8(e.Message, "\uFFFD")
	s, err := status.New(codes.Unknown, message).WithDetails(&pb.Error{
		Kind: pb.Error_Kind(e.Kind), Message: message, Param: e.Param,
		PromptTokens: int64(e.PromptTokens), ContextTokens: int64(e.ContextTokens),
	})
	if err != nil {
		return err
	}
	return s.Err()
}

func errorFromWire(s *status.Status) *Error {
	for _, detail := range s.Details() {
		if e, ok := detail.(*pb.Error); ok {
			kind := ErrorKind(e.GetKind())
			if kind < Internal || kind > Unavailable {
				kind = Internal
			}
			return &Error{
				Kind: kind, Message: e.GetMessage(), Param: e.GetParam(),
				PromptTokens: int(e.GetPromptTokens()), ContextTokens: int(e.GetContextTokens()),
			}
		}
	}
	return &Error{Kind: Internal, Message: s.Message()}
}
