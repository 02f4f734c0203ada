package host

import (
	"os"

	"github.com/tacho/tacho/core/config"
)

// Environ is the environment that the program began with. A config is read from it, secrets included.
var Environ = os.Environ()

// WithholdSecrets takes the secrets of the config's keys out of the environment that children inherit.
// They stay out, whatever a later config says.
func WithholdSecrets(c *config.Config) {
	for _, name := range c.SecretVariables {
		_ = os.Unsetenv(name) // It fails only on a name that no variable can have.
	}
}
