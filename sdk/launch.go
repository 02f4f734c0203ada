package sdk

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/tacho/tacho/sdk/proto/v1"
)

// Command says how to start an engine.
type Command struct {
	// Args holds the program and its arguments.
	Args []string
	// Env holds KEY=VALUE pairs that override this process's environment.
	Env []string
	// SHA256, if set, is the checksum that the program must have.
	SHA256 []byte
	// Log receives the engine's log, and Stderr all that it prints. Either may be nil.
	Log    hclog.Logger
	Stderr io.Writer
}

// Process is a running engine. Its Plugin, and the Backend that this opens, call across to it.
// That Backend has the methods of every optional interface: see its [Abilities] for those that work.
type Process struct {
	Plugin Plugin

	cmd       *exec.Cmd
	client    *plugin.Client
	engine    pb.EngineClient
	lifeline  *os.File
	socketDir string
	alive     context.Context
	lose      context.CancelFunc
	kill      sync.Once
}

// Launch starts an engine, which lives until [Process.Kill] or the end of this process.
func Launch(ctx context.Context, c Command) (*Process, error) {
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	p := &Process{lifeline: lifeline, cmd: exec.Command(c.Args[0], c.Args[1:]...)}
	p.alive, p.lose = context.WithCancel(context.Background())
	p.cmd.ExtraFiles = []*os.File{watched}
	if err := p.start(ctx, c); err != nil {
		p.Kill()
		return nil, fmt.Errorf("starting %s: %w", c.Args[0], err)
	}
	return p, nil
}

func (p *Process) start(ctx context.Context, c Command) (err error) {
	// A killed plugin leaves its socket behind, so each has a folder that either side can remove.
	if p.socketDir, err = os.MkdirTemp("", "tacho-"); err != nil {
		return err
	}
	p.cmd.Env = append(append(os.Environ(), c.Env...), lifelineVariable+"=3", plugin.EnvUnixSocketDir+"="+p.socketDir)
	// In the host's process group, a signal to the group would kill it before requests drain.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	config := &plugin.ClientConfig{
		HandshakeConfig:  handshake,
		VersionedPlugins: map[int]plugin.PluginSet{protocolVersion: {pluginKey: &grpcPlugin{}}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Cmd:              p.cmd, SkipHostEnv: true, AutoMTLS: true,
		Logger: c.Log, Stderr: c.Stderr, SyncStderr: c.Stderr, SyncStdout: c.Stderr,
	}
	if c.Log == nil {
		config.Logger = hclog.NewNullLogger()
	}
	if len(c.SHA256) > 0 {
		config.SecureConfig = &plugin.SecureConfig{Checksum: c.SHA256, Hash: sha256.New()}
	}
	p.client = plugin.NewClient(config)
	protocol, err := p.client.Client()
	if err != nil {
		return err
	}
	dispensed, err := protocol.Dispense(pluginKey)
	if err != nil {
		return err
	}
	conn := dispensed.(connection)
	p.engine = conn.engine
	context.AfterFunc(conn.alive, p.lose)
	return p.describe(ctx)
}

// Lost is closed when the process has ended or can no longer be reached.
func (p *Process) Lost() <-chan struct{} { return p.alive.Done() }

// Kill ends the process and its children, waits for it, and says how it ended, such as "exit status 2".
// Close an open Backend first.
func (p *Process) Kill() string {
	p.kill.Do(func() {
		p.lose()
		if p.cmd.Process != nil {
			// A child that holds the engine's stderr would keep go-plugin waiting for ever.
			killGroup := func() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
			overdue := time.AfterFunc(time.Second, killGroup)
			p.client.Kill()
			if overdue.Stop() {
				killGroup()
			}
		}
		_ = p.lifeline.Close()
		_ = os.RemoveAll(p.socketDir)
	})
	return p.cmd.ProcessState.String()
}

// failure types the error of a call.
func (p *Process) failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	switch {
	case s.Code() == codes.Unavailable || p.alive.Err() != nil:
		p.lose()
		return Errorf(Crashed, "the engine's process ended unexpectedly; the server's log has its last output")
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errorFromWire(s)
}
