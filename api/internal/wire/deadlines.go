package wire

import (
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"
)

const (
	bodyTimeout = 2 * time.Minute
	// writeTimeout is how long a client may take over each chunk of a reply.
	writeTimeout = time.Minute
	writeChunk   = 256 << 10
)

// setDeadlines keeps a client that stops sending, or stops reading, from holding its connection for ever.
func setDeadlines(c *gin.Context) {
	connection := http.NewResponseController(c.Writer)
	// net/http also waits for a body that no handler reads.
	if c.Request.ContentLength != 0 {
		_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	c.Writer = &deadlineWriter{c.Writer, connection}
}

// clearReadDeadline lifts the deadline for reading, which would otherwise cancel a long reply.
func clearReadDeadline(c *gin.Context) {
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Time{})
}

type deadlineWriter struct {
	gin.ResponseWriter
	connection *http.ResponseController
}

func (w *deadlineWriter) Unwrap() http.ResponseWriter       { return w.ResponseWriter }
func (w *deadlineWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *deadlineWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, writeChunk) {
		_ = w.connection.SetWriteDeadline(time.Now().Add(writeTimeout))
		n, err := w.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
