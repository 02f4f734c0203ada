package hf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tacho/tacho/sdk"
)

// maxJSONBytes is several times the largest tokenizer.json in use.
const maxJSONBytes = 256 << 20

// Peek returns a model file's first bytes. It gives a clear error for cases that a format's own reader would explain
// badly: a file that is missing, empty, not a regular file, or a git-lfs pointer.
func Peek(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, FileError(path, err)
	case !info.Mode().IsRegular(): // opening a pipe would block
		return nil, Invalid(path, "not a regular file")
	case info.Size() == 0:
		return nil, Invalid(path, "the file is empty")
	}
	head, err := readUpTo(path, 64)
	if bytes.HasPrefix(head, []byte("version https://git-lfs")) {
		return nil, Invalid(path, "a git-lfs pointer, not the file itself: run git lfs pull")
	}
	return head, err
}

// FileError reports an error from the file system as a fault of the model at path.
func FileError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if target, err := os.Readlink(path); err == nil {
			return Invalid(path, "missing: a symbolic link to %s, which is not there. Copy such a folder with cp -rL", target)
		}
		return Invalid(path, "missing: no such file or folder")
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return Invalid(path, "%v", err)
}

func readUpTo(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, FileError(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit))
	if err != nil {
		return nil, FileError(path, err)
	}
	return data, nil
}

// readText reads a text file as UTF-8. A byte order mark selects the encoding, and is removed.
func readText(path string) ([]byte, error) {
	if _, err := Peek(path); err != nil {
		return nil, err
	}
	data, err := readUpTo(path, maxJSONBytes+1)
	if err != nil {
		return nil, err
	} else if len(data) > maxJSONBytes {
		return nil, Invalid(path, "larger than %d MiB", maxJSONBytes>>20)
	}
	// A JSON decoder would quietly replace such bytes.
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil || !utf8.Valid(data) {
		return nil, Invalid(path, "not UTF-8: it was saved in another encoding, or is truncated")
	}
	return data, nil
}

// ReadJSON decodes a JSON file, which may be UTF-8 or, with a byte order mark, UTF-16.
func ReadJSON(path string, dst any) error {
	data, err := readText(path)
	if err != nil {
		return err
	}
	return decodeJSON(path, data, dst)
}

func decodeJSON(path string, data []byte, dst any) error {
	err := json.Unmarshal(data, dst)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		return Invalid(path, "%s has the wrong type (%s)", e.Field, e.Value)
	}
	if err != nil {
		return Invalid(path, "truncated or malformed JSON: %v", err)
	}
	return nil
}

// Invalid returns the error for a damaged file.
func Invalid(path, format string, args ...any) error {
	return sdk.Errorf(sdk.Invalid, "%s: %s", path, fmt.Sprintf(format, args...))
}

// Unsupported returns the error for a valid file that an engine cannot run.
func Unsupported(path, format string, args ...any) error {
	return sdk.Errorf(sdk.Unsupported, "%s: %s", path, fmt.Sprintf(format, args...))
}

// LeaveToOthers sets Param to "engine" in an Unsupported error, which makes the server try the next engine.
func LeaveToOthers(err error) error {
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.Kind == sdk.Unsupported {
		e.Param = "engine"
	}
	return err
}
