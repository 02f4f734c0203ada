package child

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	KeepIfAsked()
	os.Exit(m.Run())
}

func start(t *testing.T, script string) (*Child, <-chan string) {
	lines := make(chan string, 100)
	c, err := Start([]string{"sh", "-c", script}, func(line string) { lines <- line })
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c, lines
}

func TestStopEndsTheWholeTree(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can follow a process that leaves its group")
	}
	const report = `sh -c 'echo $$; exec sleep 600'`
	c, lines := start(t, report+` & (setsid `+report+` &); trap "" TERM; `+report)
	var ids []int
	for range 3 {
		id, err := strconv.Atoi(<-lines)
		require.NoError(t, err)
		ids = append(ids, id)
	}
	c.Stop()
	<-c.Exited()
	for _, id := range ids {
		require.ErrorIs(t, syscall.Kill(id, 0), syscall.ESRCH)
	}
}

func TestAServerUnderAWrapperEndsInItsOwnTime(t *testing.T) {
	c, lines := start(t, `sh -c 'trap "sleep 0.2; echo saved; exit" TERM; echo up; while :; do sleep 0.05; done' 2>/dev/null; echo never`)
	require.Equal(t, "up", <-lines)
	c.Stop()
	require.Equal(t, "saved", <-lines)
}

func TestTheLastLineSaysHowItEnded(t *testing.T) {
	t.Setenv("TACHO_PLUGIN", "engine")
	c, lines := start(t, `head -c 200000 /dev/zero | tr '\0' a; echo; printf "oh$TACHO_PLUGIN" >&2; exit 3`)
	<-c.Exited()
	require.Equal(t, []string{strings.Repeat("a", 64<<10), "oh", "(exit status 3)"}, []string{<-lines, <-lines, <-lines})
}
