package records

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// query reads a URL's parameters. An empty one counts as absent. Check err once, after taking the values.
type query struct {
	values url.Values
	caller history.Caller
	err    error
}

// readQuery refuses other parameters, since a misspelled filter would give a wrong answer that looks right.
func readQuery(c *gin.Context, known ...string) *query {
	values, err := url.ParseQuery(c.Request.URL.RawQuery)
	q := &query{values: values, caller: wire.HistoryCaller(c)}
	if err != nil {
		q.fail(sdk.Errorf(sdk.Invalid, "the query is malformed: %v", err))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			q.fail(sdk.Errorf(sdk.Invalid, "there is no parameter %.40q: the parameters are %s", name, strings.Join(known, ", ")))
		} else if len(values[name]) > 1 {
			q.fail(invalid(name, "may be given only once"))
		}
	}
	return q
}

func invalid(name, format string, args ...any) error {
	err := sdk.Errorf(sdk.Invalid, name+" "+format, args...)
	err.Param = name
	return err
}

func (q *query) fail(err error) { q.err = cmp.Or(q.err, err) }

func (q *query) filter() history.Filter {
	key, outcomes := q.values.Get("key"), append(report.Outcomes(), history.Failed)
	f := history.Filter{
		ID: requestID(q.values.Get("id")), Key: key, Model: q.values.Get("model"), Outcome: q.values.Get("outcome"),
		Since: q.time("since"), Until: q.time("until"),
	}
	switch {
	case key != "" && key != q.caller.Key && !q.caller.Admin:
		q.fail(wire.Refuse(http.StatusForbidden, "only an admin key may see the requests of another key"))
	case f.Outcome != "" && !slices.Contains(outcomes, f.Outcome):
		q.fail(invalid("outcome", "must be one of %s, not %.40q", strings.Join(outcomes, ", "), f.Outcome))
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		q.fail(invalid("until", "must not be before since"))
	}
	return f
}

// maxSeconds is above any Unix time in seconds, and below the present in milliseconds, which is thus refused.
const maxSeconds = 1e11

func (q *query) time(name string) time.Time {
	text := q.values.Get(name)
	if text == "" {
		return time.Time{}
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds <= maxSeconds {
		return time.UnixMicro(int64(math.Round(seconds * 1e6)))
	}
	q.fail(invalid(name, "must be a Unix time in seconds, such as 1767225600, not %.40q", text))
	return time.Time{}
}

func (q *query) integer(name string, most, fallback int) int {
	text := q.values.Get(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		q.fail(invalid(name, "must be an integer from 1 to %d, not %.40q", most, text))
	}
	return n
}

// requestID removes a prefix such as chatcmpl- or resp_, so that a reply's id finds its request.
func requestID(id string) string { return cmp.Or(id[strings.LastIndexAny(id, "-_")+1:], id) }
