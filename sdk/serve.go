package sdk

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

// Serve runs the plugin until Tacho stops it or dies. Call it from main, before anything is written to
// standard output. From then on, what is logged to [hclog.Default] appears in Tacho's log.
func Serve(p Plugin) {
	log := hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: os.Stderr, JSONFormat: true})
	hclog.SetDefault(log)
	if fd, err := strconv.Atoi(os.Getenv(wire.LifelineVariable)); err == nil {
		syscall.CloseOnExec(fd)
		// Otherwise SIGPIPE, from a line printed just after the host died, would end the engine and leave its children
		// running.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		go exitWithHost(os.NewFile(uintptr(fd), "lifeline"))
	}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig:  wire.Handshake,
		VersionedPlugins: map[int]plugin.PluginSet{wire.Version: {wire.PluginKey: &grpcPlugin{engine: p}}},
		Logger:           log,
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(wire.MaxMessageBytes))...)
		},
	})
}

func exitWithHost(lifeline *os.File) {
	_, _ = io.Copy(io.Discard, lifeline)
	_ = os.RemoveAll(os.Getenv(plugin.EnvUnixSocketDir))
	// The host made a process group for the plugin, so this kills its children too.
	_ = syscall.Kill(0, syscall.SIGKILL)
}

// grpcPlugin fits the engine's end of the protocol into go-plugin.
type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	engine Plugin
}

func (g *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	pb.RegisterEngineServer(s, &server{plugin: g.engine})
	return nil
}

func (*grpcPlugin) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}
