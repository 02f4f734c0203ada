// Package wire holds what the two ends of the protocol share: sdk.Serve and package launch.
package wire

import "github.com/hashicorp/go-plugin"

// The constants of the handshake and the transport.
const (
	Version   = 1
	PluginKey = "engine"
	// LifelineVariable names a descriptor that reaches end of file when the host is gone.
	LifelineVariable = "TACHO_LIFELINE_FD"
	// MaxMessageBytes bounds a message in either direction.
	MaxMessageBytes = 128 << 20
)

// Handshake tells an engine that Tacho has started it, and not a person.
var Handshake = plugin.HandshakeConfig{MagicCookieKey: "TACHO_PLUGIN", MagicCookieValue: "engine"}

// Number is the type of an optional field.
type Number interface{ int | int64 | uint64 | float64 }

// Optional makes an optional field from what sdk.Opt.Get returns.
func Optional[W, T Number](value T, set bool) *W {
	if !set {
		return nil
	}
	return new(W(value))
}

// Map converts each item. An empty list gives nil.
func Map[A, B any](in []A, convert func(A) B) []B {
	if len(in) == 0 {
		return nil
	}
	out := make([]B, len(in))
	for i, v := range in {
		out[i] = convert(v)
	}
	return out
}

// Retype converts each value. An empty map gives nil.
func Retype[B, A ~[]byte](in map[string]A) map[string]B {
	if len(in) == 0 {
		return nil
	}
	out := make(map[string]B, len(in))
	for key, value := range in {
		out[key] = B(value)
	}
	return out
}
