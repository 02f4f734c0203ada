package integration

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// family returns the process ids of the server and its engines.
func (s *server) family(t *testing.T) []int { return append([]int{s.cmd.Process.Pid}, s.engines(t)...) }

// memoryOf returns a size from a process's status, such as VmRSS, in bytes.
func memoryOf(t *testing.T, id int, field string) int64 {
	match := regexp.MustCompile(field + `:\s+(\d+) kB`).FindStringSubmatch(readFile(t, fmt.Sprintf("/proc/%d/status", id)))
	require.NotNil(t, match, "process %d has ended", id)
	return int64(number(t, match[1])) << 10
}

func cpuTime(t *testing.T, ids []int) (sum time.Duration) {
	for _, id := range ids {
		var spent unix.Timespec
		// The clock that clock_getcpuclockid(3) gives.
		require.NoError(t, unix.ClockGettime(int32(^id<<3|2), &spent))
		sum += time.Duration(spent.Nano())
	}
	return sum
}

func setLimit(id, resource int, value uint64) error {
	return unix.Prlimit(id, resource, &unix.Rlimit{Cur: value, Max: unix.RLIM_INFINITY}, nil)
}
