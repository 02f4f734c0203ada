package hub

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

// limited refuses requests with its headers until a time. It needs no network, so a test's clock can be simulated.
type limited struct {
	status int
	header http.Header
	until  time.Time
}

func (l limited) RoundTrip(*http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if time.Now().Before(l.until) {
		maps.Copy(w.Header(), l.header)
		w.WriteHeader(l.status)
	}
	return w.Result(), nil
}

// ask makes one request of a hub that refuses for a while.
func ask(ctx context.Context, status int, header http.Header, refusesFor time.Duration) (took time.Duration, log string, err error) {
	var lines bytes.Buffer
	a, began := newAPI("http://hub.invalid", "", false, hclog.New(&hclog.LoggerOptions{Output: &lines})), time.Now()
	a.http.HTTPClient.Transport = limited{status, header, began.Add(refusesFor)}
	resp, err := a.get(ctx, a.endpoint, 0)
	if err == nil {
		err = resp.Body.Close()
	}
	return time.Since(began), lines.String(), err
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		55 * time.Second: {"Ratelimit": {`"api";r=0;t=55`}, "Ratelimit-Policy": {`"fixed window";"api";q=500;w=300`}},
		40 * time.Second: {"Ratelimit": {`"pages";r=7;t=280, "resolvers"; r=0; t=40`}},
		2 * time.Minute:  {"Retry-After": {"120"}},
		90 * time.Second: {"Retry-After": {"Thu, 01 Jan 2026 00:01:30 GMT"}, "Date": {"Thu, 01 Jan 2026 00:00:00 GMT"}},
		45 * time.Second: {"Retry-After": {"Sat, 01 Jan 2000 00:00:45 GMT"}}, // The simulated clock starts on that midnight.
		32 * time.Second: {"Retry-After": {"soon"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			took, log, err := ask(t.Context(), http.StatusTooManyRequests, header, 30*time.Second)
			require.NoError(t, err)
			require.Equal(t, want, took, header)
			require.Contains(t, log, "the hub limits the rate of requests")
		})
	}
}

func TestWaitsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const forever = 1000 * time.Hour
		window := http.Header{"Ratelimit": {`"api";r=0;t=300`}}
		for want, header := range map[time.Duration]http.Header{10 * time.Minute: window, 0: {"Retry-After": {"99999999999999999999"}}, 512 * time.Second: {}} {
			took, _, err := ask(t.Context(), http.StatusTooManyRequests, header, forever)
			require.ErrorContains(t, err, "limits the rate of requests (429). Try again in")
			require.Equal(t, want, took)
		}
		took, _, err := ask(t.Context(), http.StatusServiceUnavailable, http.Header{"Retry-After": {"86400"}}, forever)
		require.ErrorContains(t, err, "503")
		require.Equal(t, time.Minute, took)

		brief, stop := context.WithTimeout(t.Context(), 10*time.Second)
		defer stop()
		took, _, err = ask(brief, http.StatusTooManyRequests, window, forever)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Zero(t, took, "a look at a model's headers does not wait in vain")

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		took, _, err = ask(ctx, http.StatusTooManyRequests, window, forever)
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, time.Second, took)
	})
}

func TestACachedCheckpointWaitsForNoLimit(t *testing.T) {
	m := newMockHub(t)
	m.push("main", checkpoint)
	resolve(t, testRepo)
	require.NoError(t, os.RemoveAll(m.cached("trees")))
	m.take()
	m.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}
	resolve(t, testRepo)
	require.Len(t, m.take(), 1)
}
