package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/pool"
)

// Command returns "serve".
func Command() *cobra.Command {
	var options config.Options
	command := &cobra.Command{
		Use:   "serve [SOURCE]",
		Short: "Serve one model, those in a folder, or those of a config file",
		Example: "  tacho serve ibm-granite/granite-4.0-350m\n" +
			"  tacho serve ./model.gguf --set context=8192 --set report.cache=false\n" +
			"  tacho serve ~/.ollama/models\n" +
			"  tacho serve --engine upstream --set options.urls=http://127.0.0.1:8000\n" +
			"  tacho serve --config tacho.hcl",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				options.Source = args[0]
			}
			return run(command.Context(), setup.AsServed(options))
		},
	}
	flags := command.Flags()
	flags.StringVarP(&options.File, "config", "c", "", "the HCL `FILE`")
	flags.StringVar(&options.Listen, "listen", "", "the `ADDR` to listen on (default 127.0.0.1:8080)")
	flags.StringVar(&options.Engine, "engine", "", "the `NAME` of SOURCE's engine (default: exl for EXL3, otherwise ggml)")
	flags.StringVar(&options.Name, "name", "", "the `ID` that SOURCE answers to (default: any)")
	flags.StringArrayVar(&options.Set, "set", nil, "a config key as `KEY=VALUE`, such as options.threads=2; repeatable")
	return command
}

func logUnchecked(log hclog.Logger, c *config.Config) {
	for name, model := range c.Models {
		if model.Unchecked != nil {
			log.Error("the model's engine does not work", "model", name, "error", model.Unchecked)
		}
	}
}

// run serves until a signal. A server of a single source also ends if that source cannot be loaded.
func run(ctx context.Context, options config.Options) (err error) {
	stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	// Ctrl-C also ends a tee that reads the log, and the SIGPIPE from the next log line must not end the server. Unlike
	// Ignore, Notify is not inherited by child processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if options.File != "" {
		signal.Notify(hangups, syscall.SIGHUP)
	}
	c, err := setup.LoadConfigLogging(ctx, options, "")
	if err != nil {
		return err
	}
	log, scheme := setup.ServerLogger(c.LogFormat, c.LogLevel), "http"
	defer func() {
		if err != nil && c.LogFormat == "json" {
			log.Error("the server cannot go on", "error", err)
			err = setup.ErrLogged
		}
	}()
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	// With no config file to reload, SIGHUP means that the terminal has closed.
	if options.File == "" && !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stops, syscall.SIGHUP)
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen or TACHO_LISTEN", err)
	}
	if c.TLS.Certificate != nil {
		scheme = "https"
	}
	log.Info("listening", "url", scheme+"://"+listener.Addr().String())
	logUnchecked(log, c)
	paceGC()
	s := newServer(c, options.File != "", log)
	defer s.close()

	requests, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	httpServer, failed := s.http(requests), make(chan error, 2)
	go func() {
		if httpServer.TLSConfig != nil {
			failed <- httpServer.ServeTLS(listener, "", "")
		} else {
			failed <- httpServer.Serve(listener)
		}
	}()
	if options.OneModel() {
		go func() {
			if err := s.models.Models()[0].Load(requests); err != nil {
				failed <- err
			} else {
				printExample(scheme, listener.Addr().(*net.TCPAddr), len(c.Keys) > 0)
			}
		}()
	}
	var reloads sync.WaitGroup
	reloading, stopReloading := context.WithCancel(ctx)
	reloads.Go(func() { s.reloadLoop(reloading, hangups, options) })
	if !options.OneModel() {
		go s.watch(reloading)
	}
	select {
	case err = <-failed:
	case <-stops:
		log.Info("finishing the running requests; a second signal ends them")
	}
	stopReloading()
	reloads.Wait()
	return errors.Join(err, drain(httpServer, stops, abort))
}

const drainTimeout = 5 * time.Minute

// drain lets the running requests finish. At a second signal, or the timeout, they get an error instead.
func drain(server *http.Server, signals <-chan os.Signal, abort context.CancelCauseFunc) error {
	drained := make(chan error, 1)
	go func() { drained <- server.Shutdown(context.Background()) }()
	select {
	case err := <-drained:
		return err
	case <-signals:
	case <-time.After(drainTimeout):
	}
	abort(pool.ErrShutdown)
	select {
	case err := <-drained:
		return err
	case <-time.After(3 * time.Second):
		return server.Close()
	}
}

func printExample(scheme string, address *net.TCPAddr, keyed bool) {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	key := ""
	if keyed {
		key = ` -H "Authorization: Bearer $KEY"`
	}
	fmt.Printf("\nTacho is ready. Try:\n\n  curl %s://%s/v1/chat/completions%s -d "+
		`'{"messages":[{"role":"user","content":"Why is the sky blue?"}],"max_tokens":100}'`+"\n\n", scheme, address, key)
}
