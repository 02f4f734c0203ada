package sdk

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/tacho/tacho/sdk/proto/v1"
)

const (
	protocolVersion = 1
	pluginKey       = "engine"
	// lifelineVariable names a descriptor that reaches end of file when the host is gone.
	lifelineVariable = "TACHO_LIFELINE_FD"
	// maxMessageBytes bounds a message in either direction, and maxEventBytes one of a reply.
	maxMessageBytes = 128 << 20
	maxEventBytes   = 4 << 20
)

var handshake = plugin.HandshakeConfig{MagicCookieKey: "TACHO_PLUGIN", MagicCookieValue: "engine"}

// Serve runs the plugin until Tacho stops it or dies. Call it from main, before anything is written to
// standard output. From then on, what is logged to [hclog.Default] appears in Tacho's log.
func Serve(p Plugin) {
	log := hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: os.Stderr, JSONFormat: true})
	hclog.SetDefault(log)
	if fd, err := strconv.Atoi(os.Getenv(lifelineVariable)); err == nil {
		syscall.CloseOnExec(fd)
		// Otherwise a line printed just after the host's death would end the engine, and spare its children.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		go exitWithHost(os.NewFile(uintptr(fd), "lifeline"))
	}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig:  handshake,
		VersionedPlugins: map[int]plugin.PluginSet{protocolVersion: {pluginKey: &grpcPlugin{engine: p}}},
		Logger:           log,
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(maxMessageBytes))...)
		},
	})
}

func exitWithHost(lifeline *os.File) {
	_, _ = io.Copy(io.Discard, lifeline)
	_ = os.RemoveAll(os.Getenv(plugin.EnvUnixSocketDir))
	// Launch made a process group for the plugin, so this takes its children along.
	_ = syscall.Kill(0, syscall.SIGKILL)
}

// grpcPlugin fits both ends of the protocol into go-plugin.
type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	engine Plugin
}

func (g *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	pb.RegisterEngineServer(s, &server{plugin: g.engine})
	return nil
}

// connection is what the host gets from go-plugin. Its context ends when the process does.
type connection struct {
	running context.Context
	engine  pb.EngineClient
	health  health.HealthClient
}

func (*grpcPlugin) GRPCClient(ctx context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return connection{ctx, pb.NewEngineClient(conn), health.NewHealthClient(conn)}, nil
}
