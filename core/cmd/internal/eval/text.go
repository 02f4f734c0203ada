package eval

import (
	"fmt"
	"strings"

	"github.com/tacho/tacho/core/internal/userfile"
)

// maxTextBytes is about four million tokens. Tokenizing takes some 60 times its input in memory.
const maxTextBytes = 16 << 20

// ReadText reads a file so that the figures do not depend on the editor that saved it.
func ReadText(path string) (string, error) {
	text, err := userfile.ReadText(path, maxTextBytes)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if strings.TrimSpace(text) == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, nil
}
