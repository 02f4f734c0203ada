package userfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Text reads up to limit bytes of UTF-8, or of UTF-16 after a byte order mark. It drops the mark and ends lines with LF.
func Text(r io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if err != nil {
		return "", err
	} else if len(data) > limit {
		return "", fmt.Errorf("it is larger than %s", strings.Replace(humanize.IBytes(uint64(limit)), ".0", "", 1))
	}
	text, number := lineEnds.Replace(string(data)), 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf("line %d is not UTF-8 text: save it as UTF-8", number)
		}
	}
	return text, nil
}

// ReadText is [Text] on a file. It leaves it to the caller to name the file in an error.
func ReadText(path string, limit int) (text string, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = Text(file, limit)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if broken := BrokenLink(path); broken != nil {
		err = broken
	}
	return text, err
}

// BrokenLink returns an error if path is a symbolic link whose target is missing, and nil otherwise.
func BrokenLink(path string) error {
	target, notLink := os.Readlink(path)
	if _, err := os.Stat(path); notLink != nil || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("it is a symbolic link to %s, which is missing", target)
}
