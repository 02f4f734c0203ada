package eval

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"
)

// maxTextBytes is about four million tokens. Tokenizing takes some 60 times its input in memory.
const maxTextBytes = 16 << 20

// ReadText reads a UTF-8 file. It drops a byte order mark and turns CRLF into LF, so that the figures
// do not depend on the editor that saved it.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxTextBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxTextBytes:
		return "", fmt.Errorf("%s is larger than %d MiB: take a part of it", path, maxTextBytes>>20)
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return "", fmt.Errorf("%s is UTF-16: save it as UTF-8", path)
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n", "\n")
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf("%s:%d: this is not UTF-8 text", path, number)
		}
	}
	if strings.TrimSpace(text) == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, nil
}
