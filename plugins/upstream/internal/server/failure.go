package server

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// failure is an error that the upstream sent.
type failure struct {
	typed  *sdk.Error
	status int
	// blamesLimit marks a refusal that may be due to max_tokens. ceiling is the highest value that the message allows,
	// or 0.
	blamesLimit bool
	ceiling     int
	// overflow is the upstream's own message, if it says that the prompt is too long.
	overflow string
}

func (f *failure) Error() string { return f.typed.Message }
func (f *failure) Unwrap() error { return f.typed }

// missing reports that the upstream has no such route, or no such model.
func missing(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && (f.status == http.StatusNotFound || f.status == http.StatusMethodNotAllowed)
}

// lost is the error of a connection that failed.
func (s *Server) lost(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return sdk.Errorf(sdk.Unavailable, "the connection to the upstream failed: %s", s.config.Redact(err.Error()))
}

var (
	unsupportedWording = regexp.MustCompile(`(?i)not support`)
	busyWording        = regexp.MustCompile(`(?i)overloaded|busy|queue`)
)

const redacted = "[redacted]"

var (
	addresses = regexp.MustCompile(`\bhttps?://[^\s"'<>)]+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b|(\b[a-zA-Z][\w.-]*|\[[0-9a-fA-F:]+\]):\d{4,5}\b`)
	paths     = regexp.MustCompile("(^|[\\s\"'`(=])(~?(?:/[\\w.@+-]+){2,})")
)

// withoutLocations takes addresses and absolute paths out of a message. The routes of the API stay.
func withoutLocations(message string) string {
	return paths.ReplaceAllStringFunc(addresses.ReplaceAllString(message, redacted), func(match string) string {
		if parts := paths.FindStringSubmatch(match); !strings.HasPrefix(parts[2], "/v1/") {
			return parts[1] + redacted
		}
		return match
	})
}

// refusal converts an error body, in any server's shape, to a typed error. The status is 0 for an error that came in a
// stream.
func (s *Server) refusal(status int, text string) error {
	body := gjson.Parse(text)
	if inner := body.Get("error"); inner.IsObject() {
		body = inner
	}
	// FastAPI's list of faults repeats the whole input beside each.
	message := cmp.Or(body.Get("message").Str, body.Get("error").Str, body.Get("detail").Str,
		body.Get("detail.#.{loc,msg}").Raw, strings.TrimSpace(text), http.StatusText(status))
	labels := body.Get("code").Str + " " + body.Get("type").Str
	if status == 0 {
		status = cmp.Or(int(body.Get("code").Num), http.StatusInternalServerError)
		if strings.Contains(labels, "invalid_request_error") {
			status = http.StatusBadRequest
		}
	}
	kind := sdk.Internal
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		// Such a message tends to quote a part of the key.
		message = "it refused Tacho's credentials; check the model's api_key option"
	case status/100 == 3:
		message = "it redirects elsewhere; put the final address in the model's urls option"
	case strings.Contains(labels, "context_length_exceeded") || strings.Contains(labels, "exceed_context_size") ||
		overflowWording.MatchString(message):
		return &failure{typed: s.overflow(body, message), status: status, blamesLimit: limitWording.MatchString(message), overflow: message}
	case status == http.StatusTooManyRequests || status == 529 ||
		status == http.StatusServiceUnavailable && busyWording.MatchString(labels+message):
		kind = sdk.Overloaded
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusRequestTimeout ||
		status >= http.StatusBadGateway:
		kind = sdk.Unavailable
	case status == http.StatusNotImplemented || strings.Contains(labels, "unsupported") || unsupportedWording.MatchString(message):
		kind = sdk.Unsupported
	case status/100 == 4:
		kind = sdk.Invalid
	}
	e := sdk.Errorf(kind, "the upstream answered %d: %s", status, s.config.Redact(message))
	f := &failure{typed: e, status: status}
	if kind == sdk.Invalid || kind == sdk.Unsupported {
		f.blamesLimit, f.ceiling = excessWording.MatchString(message), numberIn(message, ceilingWording)
		// Every key is told what is wrong with its request, but not where the upstream and its files are.
		hclog.Default().Debug("the upstream refused a request", "error", e.Message)
		e.Message = withoutLocations(strings.ReplaceAll(e.Message, s.Address.host, redacted))
		e.Param = s.config.Redact(body.Get("param").Str)
	}
	return f
}
