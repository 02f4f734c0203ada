package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// command prepares a program whose messages go to the terminal, and not into the results.
func command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(interrupted, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	// `tacho bench` needs SIGTERM and some time to stop the servers that it started.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Minute
	return cmd
}

func wait(cmd *exec.Cmd) {
	if err := cmd.Run(); err != nil {
		failf("%s: %w", cmd.Args[0], err)
	}
}

func execute(args ...string) { wait(command(args...)) }

// output runs a command and returns what it printed, without the final newline.
func output(cmd *exec.Cmd) string {
	var printed strings.Builder
	cmd.Stdout = &printed
	wait(cmd)
	return strings.TrimSuffix(printed.String(), "\n")
}

// scratchFile writes a new file, and returns its path.
func scratchFile(pattern, content string) string {
	file := must(os.CreateTemp(scratch, pattern))
	must(file.WriteString(content))
	check(file.Close())
	return file.Name()
}

// processes are a server's own process and its children, such as Tacho's engines. They are read from Linux's /proc.
type processes []int

func (s *server) processes() processes {
	all := processes{s.cmd.Process.Pid}
	for _, path := range must(filepath.Glob("/proc/[0-9]*/status")) {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", all[0])) {
			all = append(all, int(parseNumber(filepath.Base(filepath.Dir(path)))))
		}
	}
	return all
}

// The sizes in a process's status.
const (
	resident = "VmRSS"
	peak     = "VmHWM"
)

func (p processes) megabytes(size string) (total float64) {
	for _, id := range p {
		match := regexp.MustCompile(size + `:\s+(\d+) kB`).FindSubmatch(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", id))))
		if match == nil {
			failf("process %d has ended", id)
		}
		total += parseNumber(string(match[1])) * 1024 / 1e6
	}
	return total
}

func (p processes) resetPeak() {
	for _, id := range p {
		check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", id), []byte("5"), 0))
	}
}

func (p processes) cpuSeconds() (total float64) {
	for _, id := range p {
		var spent unix.Timespec
		// This is the clock that clock_getcpuclockid(3) gives.
		check(unix.ClockGettime(int32(^id<<3|2), &spent))
		total += time.Duration(spent.Nano()).Seconds()
	}
	return total
}
