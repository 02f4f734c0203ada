package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// `make soak` raises these.
var (
	soakRequests = flag.Int("soak.requests", 300, "how many requests the soak sends, at least")
	soakKills    = flag.Int("soak.kills", 4, "how many engines it kills")
	soakSeed     = flag.Uint64("soak.seed", 1, "the seed of its requests and faults")
)

const (
	soakClients = 16
	// soakContext is also the size of each KV cache, which therefore holds about two of the four requests that run together.
	soakContext = 192
)

// Steady models keep their processes throughout, so that what they leak adds up. The victims are killed and swapped, and only one can be loaded.
var (
	steadyModels = []string{"ggml-steady", "exl-steady"}
	victimModels = []string{"ggml-victim", "exl-victim"}
)

type soak struct {
	*server
	// steady holds the processes that must last: the server's and the steady models'.
	steady []int
	// victim is the one that the faults, and most of the victims' requests, are aimed at.
	victim atomic.Int32
	// configVersion changes the victims' config, and so makes a reload replace them.
	configVersion int
	// references holds each engine's reply to each known prompt, taken while the server was idle.
	references map[string][]apiReply
	sent       atomic.Int64
	// outages run from each fatal signal until the server has let go of that engine, in Unix seconds.
	outages [][2]float64

	mu      sync.Mutex
	tally   map[string]int
	replies map[string]reported
	// cancelled has the requests whose stream ended as the route had cancelled it.
	cancelled []string
}

func (s *soak) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[what]++
}

func (s *soak) config(t *testing.T) string {
	hcl := `max_loaded = 3
		cache {
			ram  = "2MB"
			disk = "8MB"
		}
		responses { max_size = "1MB" }
		key "ordinary" { secret = "normal-secret" }
	` + rankedKeys
	model := func(name, keys string) {
		hcl += fmt.Sprintf("model %q {\n source = %q\n context = %d\n kv_tokens = %[3]d\n options { threads = 1 }\n %s\n}\n",
			name, tinyFolder(t, engineOf(name)), soakContext, keys)
	}
	for i := range steadyModels {
		model(steadyModels[i], "preload = true\n pinned = true")
		model(victimModels[i], fmt.Sprint("parallel = ", 3+s.configVersion%2))
	}
	return hcl
}

// soakKeys have each priority.
var soakKeys = [][]string{asHigh, {"X-Api-Key", "normal-secret"}, asLow}

// adminByDefault gives the admin's key to a request that has none.
type adminByDefault struct{ *http.Transport }

func (a adminByDefault) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get(asHigh[0]) == "" {
		r = r.Clone(r.Context())
		r.Header.Set(asHigh[0], asHigh[1])
	}
	return a.Transport.RoundTrip(r)
}

func startSoak(t *testing.T) *soak {
	s, data := &soak{tally: map[string]int{}, replies: map[string]reported{}, references: map[string][]apiReply{}}, t.TempDir()
	// The history is the soak's own, and the runtime is everyone's.
	shared := inRepository(".cache", "data", "plugins")
	require.NoError(t, os.MkdirAll(shared, 0o700))
	require.NoError(t, os.Symlink(shared, filepath.Join(data, "plugins")))
	s.server = serveIn(t, data, s.config(t)).healthy(t)
	s.client = &http.Client{Transport: adminByDefault{&http.Transport{MaxIdleConnsPerHost: soakClients}}}
	s.learnReferences(t)
	s.steady = s.family(t)
	require.Len(t, s.steady, 1+len(steadyModels))
	return s
}

// TestSoak sends mixed requests to both real engines while everything that can go wrong does. The seed
// fixes the requests and the faults, but not how they interleave.
func TestSoak(t *testing.T) {
	t.Parallel()
	t.Log("seed", *soakSeed)
	s, began := startSoak(t), time.Now()
	idle := s.resources(t)

	var (
		clients sync.WaitGroup
		over    atomic.Bool
	)
	for client := range uint64(soakClients) {
		clients.Go(func() {
			t.Run("client", func(t *testing.T) {
				for random := rand.New(rand.NewPCG(*soakSeed, client)); !over.Load(); s.sent.Add(1) {
					s.request(t, random)
				}
			})
			over.Store(true)
		})
	}
	var memory [][]int64
	t.Run("faults", func(t *testing.T) {
		defer over.Store(true)
		faults := schedule(rand.New(rand.NewPCG(*soakSeed, soakClients)), *soakKills)
		for i, fault := range faults {
			s.until(t, "more requests", func() bool { return over.Load() || s.sent.Load() >= int64((i+1)**soakRequests/len(faults)) })
			require.False(t, over.Load(), "a client has failed")
			fault.strike(s, t)
			s.count("fault: " + fault.name)
			memory = append(memory, s.resident(t))
		}
	})
	clients.Wait()
	t.Logf("%d requests in %v: %v", s.sent.Load(), time.Since(began).Round(time.Second), s.tally)
	require.False(t, t.Failed())

	s.checkNothingLeaked(t, idle)
	s.checkMemoryIsFlat(t, memory)
	rows := s.allRows(t)
	s.checkAccounting(t, rows)
	s.checkWaitTimes(t, rows)
	for _, id := range s.cancelled {
		require.Equal(t, "cancelled", s.fetch(t, "/v1/requests/"+id).Get("outcome").Str)
	}
	require.Greater(t, s.tally["answered"], int(s.sent.Load())/2)
	s.stop()
	awaitGone(t, s.steady)
	require.True(t, s.cmd.ProcessState.Success())
}
