package child

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

const (
	keepArgument = "keep"
	// grace is the time from SIGTERM to SIGKILL. It is less than Tacho allows an engine for closing.
	grace = 3 * time.Second
)

// KeepIfAsked must be the first call in main. In a keeper process it does not return.
func KeepIfAsked() {
	if len(os.Args) > 2 && os.Args[1] == keepArgument {
		fmt.Printf("\n(%v)\n", keep(os.Args[2:]))
		os.Exit(0)
	}
}

// keep runs the command until it ends or standard input does, and says how it ended.
func keep(command []string) any {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	adoptOrphans()
	defer killOrphans()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stdout, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop <- syscall.SIGTERM
	}()
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	group := -cmd.Process.Pid
	select {
	case <-exited:
	case <-stop:
	}
	_ = syscall.Kill(group, syscall.SIGTERM)
	// A wrapper script exits at once, but the server under it still needs its grace period.
	for deadline := time.Now().Add(grace); syscall.Kill(group, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			_ = syscall.Kill(group, syscall.SIGKILL)
			break
		}
		select {
		case <-exited:
			// An adopted process that has ended stays in the group until it is waited for.
			_, _ = syscall.Wait4(group, nil, syscall.WNOHANG, nil)
		default:
		}
	}
	<-exited
	return cmd.ProcessState
}
