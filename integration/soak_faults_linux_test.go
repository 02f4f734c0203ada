package integration

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

type fault struct {
	name   string
	strike func(*soak, *testing.T)
}

// schedule returns that many kills, and among them at least one of every other fault.
func schedule(random *rand.Rand, kills int) []fault {
	all := slices.Concat(
		slices.Repeat([]fault{{"kill", (*soak).kill}}, kills),
		slices.Repeat([]fault{
			{"swap", (*soak).swap}, {"reload", (*soak).replaceVictims}, {"bad reload", (*soak).reloadBadly},
			{"pause", (*soak).pause}, {"full disk", (*soak).fillDisk},
		}, 1+kills/10),
		// The server takes half a minute to give up on each.
		slices.Repeat([]fault{{"stop for good", (*soak).freeze}}, kills/50),
	)
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// signalVictim waits for a loaded victim, past any back-off, and returns how many engines had ended before it.
func (s *soak) signalVictim(t *testing.T, signal syscall.Signal) (ended float64, at time.Time) {
	s.until(t, "a victim is loaded", func() bool {
		s.post(t, "/admin/models/load", object{"model": victimModels[s.victim.Load()]})
		others := slices.DeleteFunc(s.engines(t), func(id int) bool { return slices.Contains(s.steady, id) })
		// A second process is a swap that has begun, and killing that would be a failed load.
		if len(others) != 1 || len(s.get(t, "/admin/models").last(`data.#(status=="loaded")#`).Array()) != 3 {
			return false
		}
		ended, at = s.total(t, restarts, unloads), time.Now()
		return syscall.Kill(others[0], signal) == nil
	})
	return ended, at
}

const restarts, unloads = "tacho_engine_restarts_total", "tacho_model_unloads_total"

// total adds up all the series of those metrics.
func (s *soak) total(t *testing.T, names ...string) (sum float64) {
	for _, value := range captures(`(?m)^(?:`+strings.Join(names, "|")+`)\{.*\} (.*)`, s.get(t, "/metrics").text) {
		sum += number(t, value)
	}
	return sum
}

func (s *soak) endVictim(t *testing.T, signal syscall.Signal) {
	ended, at := s.signalVictim(t, signal)
	s.until(t, "the engine is gone", func() bool { return s.total(t, restarts, unloads) > ended })
	s.outages = append(s.outages, [2]float64{float64(at.UnixMicro()) / 1e6, float64(time.Now().UnixMicro()) / 1e6})
}

func (s *soak) kill(t *testing.T)   { s.endVictim(t, syscall.SIGKILL) }
func (s *soak) freeze(t *testing.T) { s.endVictim(t, syscall.SIGSTOP) }

// pause stops a steady engine for less than the server's hang timeout, which must fail no request.
func (s *soak) pause(t *testing.T) {
	id := s.steady[1+s.sent.Load()%2]
	require.NoError(t, syscall.Kill(id, syscall.SIGSTOP))
	time.Sleep(time.Second)
	require.NoError(t, syscall.Kill(id, syscall.SIGCONT))
}

func (s *soak) swap(t *testing.T) {
	s.victim.Store(1 - s.victim.Load())
	s.signalVictim(t, 0)
}

func (s *soak) replaceVictims(t *testing.T) {
	s.configVersion++
	require.Contains(t, s.reload(t, s.config(t)), "reloaded the config")
}

func (s *soak) reloadBadly(t *testing.T) {
	require.Contains(t, s.reload(t, s.config(t)+"model {"), "was not reloaded")
}

// fillDisk lets no file of the server or its engines grow, until the history has failed to write.
func (s *soak) fillDisk(t *testing.T) {
	limit := func(size uint64) {
		require.NoError(t, setLimit(s.cmd.Process.Pid, unix.RLIMIT_FSIZE, size))
		for _, id := range s.engines(t) {
			_ = setLimit(id, unix.RLIMIT_FSIZE, size) // It may have ended.
		}
	}
	const failures = "tacho_history_errors_total"
	before, sent := s.metric(t, failures), s.sent.Load()
	limit(0)
	s.until(t, "the history fails", func() bool { return s.metric(t, failures) > before && s.sent.Load() > sent+2*soakClients })
	limit(unix.RLIM_INFINITY)
}
