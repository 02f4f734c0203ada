package history

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"

	"modernc.org/sqlite"
)

var errMoved = errors.New("history.db was moved while it was being opened")

// connector opens only the file and the log that its connections began with. SQLite looks each up by name when it first
// needs it, and could otherwise write one file's pages into another file's log.
type connector struct {
	driver.Connector
	to      *connections
	pragmas string
}

// pool opens up to size connections, each when it is first needed. The options must not make SQLite read the file.
func (c *connections) pool(size int, options, pragmas string) *sql.DB {
	name := url.URL{Scheme: "file", Path: c.path, RawQuery: fmt.Sprintf("mode=rw&_busy_timeout=%d%s", busyTimeout.Milliseconds(), options)}
	byName, _ := sqlite.NewConnector(name.String()) // It fails only for a malformed query.
	db := sql.OpenDB(connector{byName, c, pragmas})
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	// The first read opens the log. Another file must not get that far: closing it would empty our log into it.
	if err == nil && !c.to.moved() {
		_, err = conn.(driver.ExecerContext).ExecContext(ctx, c.pragmas+"PRAGMA user_version", nil)
	}
	if c.to.moved() {
		err = errMoved
	}
	if err == nil {
		return conn, nil
	}
	if conn != nil {
		_ = conn.Close()
	}
	return nil, err
}
