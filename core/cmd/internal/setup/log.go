package setup

import (
	"errors"

	"github.com/hashicorp/go-hclog"
)

// ErrLogged is a failure that has already been logged, so that main need not print it.
var ErrLogged = errors.New("see the log")

// Logger returns a text logger on standard error.
func Logger(level string) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Level: hclog.LevelFromString(level), Color: hclog.AutoColor, ColorHeaderOnly: true,
	})
}

// ServerLogger returns a logger for the config keys log_format and log_level.
func ServerLogger(format, level string) hclog.Logger {
	if format == "json" {
		return hclog.New(&hclog.LoggerOptions{Level: hclog.LevelFromString(level), JSONFormat: true})
	}
	return Logger(level)
}
