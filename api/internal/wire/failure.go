package wire

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Failure is an error as HTTP sees it, before a dialect gives it a body.
type Failure struct {
	Status int
	Cause  *sdk.Error
	// Code is OpenAI's error code, or empty.
	Code       string
	retryAfter time.Duration
	// noRetry tells the SDKs not to send the request again.
	noRetry bool
	// public lets any key read the message of a 5xx error.
	public bool
	// forHistory, if set, wraps Cause, and supplies the message that the history stores.
	forHistory error
}

func (f *Failure) Error() string { return f.Cause.Error() }

func (f *Failure) Unwrap() error {
	if f.forHistory != nil {
		return f.forHistory
	}
	return f.Cause
}

// Refuse returns an error in the request, with that HTTP status.
func Refuse(status int, format string, args ...any) *Failure {
	r := report.Refuse(sdk.Invalid, "", format, args...)
	return &Failure{Status: status, Cause: r.Cause, forHistory: r}
}

// classify gives any error its status and code.
func classify(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	f := &Failure{Status: http.StatusBadRequest, Cause: sdk.AsError(err)}
	switch f.Cause.Kind {
	case sdk.Invalid:
		if _, ok := errors.AsType[*infer.UnknownModelError](err); ok {
			f.Status, f.Code = http.StatusNotFound, "model_not_found"
		}
	case sdk.ContextLength:
		f.Code = "context_length_exceeded"
	case sdk.Unsupported:
		f.Code = "unsupported_parameter"
	case sdk.Overloaded:
		f.Status, f.Code = http.StatusServiceUnavailable, "server_is_overloaded"
	case sdk.Unavailable:
		f.Status, f.Code = http.StatusServiceUnavailable, "model_unavailable"
		if e, ok := errors.AsType[*pool.UnavailableError](err); ok {
			f.retryAfter = time.Until(e.RetryAt)
		}
	case sdk.Crashed:
		f.Status, f.Code = http.StatusInternalServerError, "engine_crashed"
	default:
		f.Status = http.StatusInternalServerError
	}
	if e, ok := errors.AsType[*infer.LimitError](err); ok {
		switch f.retryAfter, f.public = e.RetryAfter, true; {
		case f.Cause.Kind == sdk.Overloaded:
		case e.RetryAfter == 0:
			f.Code, f.noRetry = "tokens_per_minute_exceeded", true
		default:
			f.Status, f.Code = http.StatusTooManyRequests, "rate_limit_exceeded"
		}
	}
	if _, ok := errors.AsType[*infer.CancelledError](err); ok {
		// Clients send a request again after a 408, a 409 or a 5xx, and some after any status that they do not know.
		f.Status, f.Cause.Kind, f.Code, f.noRetry = http.StatusBadRequest, sdk.Invalid, "request_cancelled", true
	}
	return f
}

// ErrorDialect returns the status and the body with which an API reports a failure.
type ErrorDialect func(*Failure) (status int, body any)

type openAIErrorReply struct {
	Error openAIError `json:"error"`
}

type openAIError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    *string `json:"code"`
	// These are llama-server's keys for a prompt that is too long. An upstream may not give the counts.
	PromptTokens  int `json:"n_prompt_tokens,omitempty"`
	ContextTokens int `json:"n_ctx,omitempty"`
}

// OpenAIError is the dialect of every route that has none of its own.
func OpenAIError(f *Failure) (int, any) {
	return f.Status, openAIErrorReply{openAIError{
		Message: f.Cause.Message, Type: openAIErrorType(f.Status), Param: NilIfZero(f.Cause.Param), Code: NilIfZero(f.Code),
		PromptTokens: max(f.Cause.PromptTokens, 0), ContextTokens: max(f.Cause.ContextTokens, 0),
	}}
}

func openAIErrorType(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusNotFound:
		return "not_found_error"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status < http.StatusInternalServerError:
		return "invalid_request_error"
	}
	return "server_error"
}

// Fail answers with an error, in the route's dialect.
func Fail(c *gin.Context, err error) {
	f := ExchangeOf(c).failure(err)
	if f.Status == http.StatusServiceUnavailable || f.Status == http.StatusTooManyRequests {
		c.Header("Retry-After", strconv.FormatInt(max(roundUp(f.retryAfter, time.Second), 1), 10))
	}
	if f.retryAfter > 0 {
		c.Header("Retry-After-Ms", strconv.FormatInt(roundUp(f.retryAfter, time.Millisecond), 10))
	}
	if f.noRetry {
		c.Header("X-Should-Retry", "false")
	}
	writeRateLimits(c)
	c.Abort()
	c.PureJSON(ExchangeOf(c).Errors(f))
}
