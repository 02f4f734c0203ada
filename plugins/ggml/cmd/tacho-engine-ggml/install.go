package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tacho/tacho/plugins/ggml/internal/libs"
)

// installIfAsked answers "tacho pull --runtime" and exits, if that started the program as "install DIR BUILD".
func installIfAsked() {
	if len(os.Args) != 4 || os.Args[1] != "install" {
		return
	}
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	folder, err := libs.Install(ctx, os.Args[2], os.Getenv("TACHO_GGML_RUNTIME"), os.Args[3], func(stage string) { log.Print(stage) })
	if stop(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(folder)
	os.Exit(0)
}
