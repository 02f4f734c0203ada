package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/gin-gonic/gin"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// ReadBody reads the request as a JSON object, whatever its Content-Type. Check [Object.Err] once,
// after taking the values.
func ReadBody(c *gin.Context) Object {
	data, err := readAll(c)
	if err != nil {
		return Object{firstErr: &err}
	}
	return parseBody(data)
}

func readAll(c *gin.Context) ([]byte, error) {
	tooLarge := Refuse(http.StatusRequestEntityTooLarge, "the request body is larger than %d MiB", MaxBodyBytes>>20)
	if c.Request.ContentLength > MaxBodyBytes {
		return nil, tooLarge
	}
	if encoding := c.GetHeader("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, Refuse(http.StatusUnsupportedMediaType, "Content-Encoding %.40q is not supported: send the body uncompressed", encoding)
	}
	data, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, MaxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, report.Refuse(sdk.Invalid, "", "the request body was cut short: %v", err)
	}
	clearReadDeadline(c)
	return data, nil
}

func parseBody(data []byte) Object {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var err error
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		err = report.Refuse(sdk.Invalid, "", "the request body is empty: send a JSON object")
	case !utf8.Valid(data):
		err = report.Refuse(sdk.Invalid, "", "the request body is not UTF-8")
	case !json.Valid(data):
		syntax := json.Unmarshal(data, new(json.RawMessage))
		err = report.Refuse(sdk.Invalid, "", "the request body is not valid JSON: %v", syntax)
		if at, ok := errors.AsType[*json.SyntaxError](syntax); ok {
			err = report.Refuse(sdk.Invalid, "", "%v, at byte %d", err, int(at.Offset))
		}
	default:
		return Value{json: gjson.ParseBytes(data), firstErr: &err}.Required().Object()
	}
	return Object{firstErr: &err}
}
