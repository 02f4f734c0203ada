package launch

import (
	"context"
	"errors"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
)

// grpcPlugin fits the host's end of the protocol into go-plugin.
type grpcPlugin struct{ plugin.NetRPCUnsupportedPlugin }

// connection is what the host gets from go-plugin. Its context ends when the process does.
type connection struct {
	running context.Context
	engine  pb.EngineClient
	health  health.HealthClient
}

func (grpcPlugin) GRPCClient(ctx context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return connection{ctx, pb.NewEngineClient(conn), health.NewHealthClient(conn)}, nil
}

func (grpcPlugin) GRPCServer(*plugin.GRPCBroker, *grpc.Server) error { return errors.ErrUnsupported }
