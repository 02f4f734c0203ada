package wire

import (
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"
)

const (
	bodyTimeout = 2 * time.Minute
	// writeTimeout is how long a client may take over each slice of a reply.
	writeTimeout = time.Minute
	writeSlice   = 256 << 10
)

// boundWaits keeps a client that stops sending, or stops reading, from holding its connection for ever.
func boundWaits(c *gin.Context) {
	connection := http.NewResponseController(c.Writer)
	// net/http also waits for a body that no handler reads.
	if c.Request.ContentLength != 0 {
		_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	c.Writer = &timedWriter{c.Writer, connection}
}

// bodyRead lifts the deadline for reading, which would otherwise cancel a long reply.
func bodyRead(c *gin.Context) { _ = http.NewResponseController(c.Writer).SetReadDeadline(time.Time{}) }

type timedWriter struct {
	gin.ResponseWriter
	connection *http.ResponseController
}

func (w *timedWriter) Unwrap() http.ResponseWriter       { return w.ResponseWriter }
func (w *timedWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *timedWriter) Write(data []byte) (written int, err error) {
	for slice := range slices.Chunk(data, writeSlice) {
		_ = w.connection.SetWriteDeadline(time.Now().Add(writeTimeout))
		n, err := w.ResponseWriter.Write(slice)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
