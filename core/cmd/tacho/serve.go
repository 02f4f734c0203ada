package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/tacho/tacho/api"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

func serveCommand() *cobra.Command {
	var options config.Options
	command := &cobra.Command{
		Use:   "serve [SOURCE]",
		Short: "Serve one model, or those of a config file",
		Example: "  tacho serve HuggingFaceTB/SmolLM2-360M-Instruct\n" +
			"  tacho serve ./model.gguf --set context=8192 --set report.cache=false\n" +
			"  tacho serve --engine upstream --set options.urls=http://127.0.0.1:8000\n" +
			"  tacho serve --config tacho.hcl",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				options.Source = args[0]
			} else {
				options.Excuse = excuseEngine
			}
			c, err := loadConfig(command.Context(), options)
			if err != nil {
				return err
			}
			return serve(c, options.OneModel())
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

// excuseEngine keeps an engine that hangs, crashes or speaks another protocol from holding back the other models.
func excuseEngine(model string, err error) bool {
	kind := sdk.AsError(err).Kind
	excused := kind == sdk.Unavailable || kind == sdk.Crashed
	if excused {
		newLogger(hclog.Error.String()).Error("the model's engine does not work", "model", model, "error", err)
	}
	return excused
}

// serve runs until a signal. A server of a single source also ends if that cannot be loaded.
func serve(c *config.Config, single bool) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen or TACHO_LISTEN", err)
	}
	log, metrics := newLogger(c.LogLevel), report.NewMetrics()
	store, err := history.Open(c, metrics, log)
	if err != nil {
		return err
	}
	defer store.Close()
	log.Info("listening", "url", "http://"+listener.Addr().String())
	models := pool.New(c, hub.New(log, os.Stderr), metrics, log)
	defer models.Close()
	reporter := &report.Reporter{Log: log, Metrics: metrics, Keep: store.Keep}
	reporter.HideCache.Store(!c.Report.Cache)
	service := infer.New(models, reporter)
	requests, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	server := &http.Server{
		Handler:           api.Server{Config: c, Service: service, Reporter: reporter, History: store, Health: models.Health, Log: log}.Handler(),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	failed := make(chan error, 2)
	go func() { failed <- server.Serve(listener) }()
	if single {
		go func() {
			if _, err := models.Models()[0].Acquire(requests); err != nil {
				failed <- err
			} else {
				printExample(listener.Addr().(*net.TCPAddr), len(c.Keys) > 0)
			}
		}()
	}
	select {
	case err = <-failed:
	case <-signals:
		log.Info("finishing the running requests; a second signal ends them")
	}
	return errors.Join(err, drain(server, signals, abort))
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
	abort(sdk.Errorf(sdk.Unavailable, "the server is shutting down"))
	select {
	case err := <-drained:
		return err
	case <-time.After(3 * time.Second):
		return server.Close()
	}
}

func printExample(address *net.TCPAddr, keyed bool) {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	key := ""
	if keyed {
		key = ` -H "Authorization: Bearer $KEY"`
	}
	fmt.Printf("\nTacho is ready. Try:\n\n  curl http://%s/v1/chat/completions%s -d "+
		`'{"messages":[{"role":"user","content":"Why is the sky blue?"}],"max_tokens":100}'`+"\n\n", address, key)
}
