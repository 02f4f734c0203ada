// Package launch is the host's end of the protocol: it starts an engine and drives it. Start at [Start].
//
// Cancelling is a message, so that the partial result still arrives. For Generate the host closes its side of the
// stream. Embed and Rerank are ended by a call to Cancel, and their error carries the counts.
//
// It is not public API, and may change in any release. It is outside internal/ only because both the server and
// backendtest use it.
package launch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/internal/wire"
)

// Command says how to start an engine.
type Command struct {
	// Args holds the program and its arguments.
	Args []string
	// Env holds KEY=VALUE pairs that override this process's environment.
	Env []string
	// SHA256, if set, is the checksum that the program must have.
	SHA256 []byte
	// Log receives the engine's log through its Log method, and Stderr all that the engine prints,
	// a line at a time. Either may be nil.
	Log    hclog.Logger
	Stderr io.Writer
}

// Process is a running engine. Its Plugin, and the Backend that this opens, call across to it.
// That Backend has the methods of every optional interface: see its [sdk.Abilities] for those that work.
type Process struct {
	Plugin sdk.Plugin

	prepares bool
	program  *program
	client   *plugin.Client
	connection
	lifeline  *os.File
	socketDir string
	alive     context.Context
	lose      context.CancelFunc
	kill      sync.Once
}

// Start runs an engine, which lives until [Process.Kill] or the end of this process. ctx bounds only the start. A
// program that runs but does not speak this protocol gives an [*sdk.Error].
func Start(ctx context.Context, c Command) (*Process, error) {
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	aborted, abort := context.WithCancel(context.Background())
	keep := context.AfterFunc(ctx, abort)
	p := &Process{lifeline: lifeline, program: newProgram(aborted, c)}
	p.alive, p.lose = context.WithCancel(context.Background())
	p.program.cmd.ExtraFiles = []*os.File{watched}
	if err = p.start(ctx, c); !keep() || err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		p.Kill()
		return nil, fmt.Errorf("starting %s: %w", c.Args[0], err)
	}
	return p, nil
}

func (p *Process) start(ctx context.Context, c Command) error {
	if len(c.SHA256) > 0 {
		checksum := plugin.SecureConfig{Checksum: c.SHA256, Hash: sha256.New()}
		if same, err := checksum.Check(p.program.cmd.Path); !same {
			return cmp.Or(err, plugin.ErrChecksumsDoNotMatch)
		}
	}
	secure, trust, err := clientTLS()
	if err != nil {
		return err
	}
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  wire.Handshake,
		VersionedPlugins: map[int]plugin.PluginSet{wire.Version: {wire.PluginKey: grpcPlugin{}}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		RunnerFunc: func(_ hclog.Logger, wanted *exec.Cmd, socketDir string) (runner.Runner, error) {
			// A killed plugin leaves its socket behind, so each has a folder that either side can remove.
			p.socketDir = socketDir
			p.program.cmd.Env = slices.Concat(os.Environ(), c.Env, wanted.Env, []string{trust, wire.LifelineVariable + "=3"})
			return p.program, nil
		},
		SkipHostEnv: true, TLSConfig: secure, Logger: hclog.NewNullLogger(),
		SyncStdout: &lineWriter{take: p.program.output.line}, SyncStderr: &lineWriter{take: p.program.output.line},
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxMessageBytes)),
			// To size its windows itself, gRPC would answer each token with a ping, which wakes both processes again.
			grpc.WithStaticStreamWindowSize(1 << 20), grpc.WithStaticConnWindowSize(16 << 20),
		},
	})
	if err := p.connect(ctx); err != nil {
		return p.explain(err)
	}
	return nil
}

func (p *Process) connect(ctx context.Context) error {
	protocol, err := p.client.Client()
	if err != nil {
		return err
	}
	dispensed, err := protocol.Dispense(wire.PluginKey)
	if err != nil {
		return err
	}
	p.connection = dispensed.(connection)
	context.AfterFunc(p.running, p.lose)
	return p.describe(ctx)
}

// explain looks for the cause of a failed start in the handshake.
func (p *Process) explain(err error) error {
	if p.program.ID() == "" {
		return err
	}
	exit, line := p.Kill(), p.program.firstLine
	switch fields := strings.Split(line, "|"); {
	case line == "":
		return sdk.Errorf(sdk.Unavailable, "it ended with no handshake (%s)", exit)
	case len(fields) < 4:
		return sdk.Errorf(sdk.Unavailable, "it printed %.200q where the handshake was due", line)
	case fields[1] != strconv.Itoa(wire.Version):
		return sdk.Errorf(sdk.Unavailable, "it speaks version %.20s of the engine protocol, and this Tacho speaks version %d",
			printable(fields[1]), wire.Version)
	case len(fields) < 6 || fields[5] == "":
		return sdk.Errorf(sdk.Unavailable, "its handshake has no certificate")
	}
	return sdk.AsError(err)
}

// Lost is closed when the process has ended or can no longer be reached.
func (p *Process) Lost() <-chan struct{} { return p.alive.Done() }

// Ping returns nil once the process has answered a health check, whatever it said.
func (p *Process) Ping(ctx context.Context) error {
	_, err := p.health.Check(ctx, &health.HealthCheckRequest{Service: plugin.GRPCServiceName})
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled {
		return p.failure(ctx, err)
	}
	return nil
}

// Kill ends the process and its children, waits for it, and says how it ended, such as "exit status 2".
// Close an open Backend first.
func (p *Process) Kill() string {
	p.kill.Do(func() {
		p.lose()
		if p.program.ID() != "" {
			// go-plugin would wait for ever on an engine that does not answer its request to stop.
			overdue := time.AfterFunc(time.Second, p.program.kill)
			defer overdue.Stop()
			p.client.Kill()
		}
		_ = p.lifeline.Close()
		_ = os.RemoveAll(p.socketDir)
	})
	return p.program.cmd.ProcessState.String()
}

// failure converts the error of a gRPC call to an [*sdk.Error], or to the error of ctx.
func (p *Process) failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	switch {
	case s.Code() == codes.Unavailable || p.alive.Err() != nil:
		p.lose()
		return sdk.Errorf(sdk.Crashed, "the engine's process ended unexpectedly; the server's log has its last output")
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errorFromWire(s)
}
