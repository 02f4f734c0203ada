// Package dashboard serves the operator's page. The page holds no data, so it needs no key: its scripts call the
// same routes as any client. They are plain ES modules with no build step. Start at page/main.js.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
)

//go:embed page
var files embed.FS

// policy allows only this server's own files. Trusted types make it an error for a script to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Routes adds the page and its files.
func Routes(router gin.IRoutes) {
	router.GET("/", func(c *gin.Context) { serve(c, "index.html") })
	router.GET("/dashboard/:file", func(c *gin.Context) { serve(c, c.Param("file")) })
}

func serve(c *gin.Context, name string) {
	path := "page/" + name
	if _, err := fs.Stat(files, path); err != nil {
		wire.Fail(c, wire.Refuse(http.StatusNotFound, "the dashboard has no file %.200q", name))
		return
	}
	c.Header("Content-Security-Policy", policy)
	c.Header("X-Content-Type-Options", "nosniff")
	// After an upgrade, no old script may run beside new ones.
	c.Header("Cache-Control", "no-cache")
	http.ServeFileFS(c.Writer, c.Request, files, path)
}
