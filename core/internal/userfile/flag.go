package userfile

import (
	"fmt"
	"os"
)

// Flag is the value of a flag that takes a path. A shell leaves the ~ of --flag=~/path alone.
type Flag string

// Set makes the path absolute.
func (f *Flag) Set(written string) error {
	path, err := Absolute(written, "", os.Getenv("HOME"))
	if err != nil {
		return fmt.Errorf("the path %w", err)
	}
	*f = Flag(path)
	return nil
}

func (f *Flag) String() string { return string(*f) }

// Type completes pflag's Value.
func (*Flag) Type() string { return "string" }
