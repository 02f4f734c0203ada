// Command random-model writes a checkpoint of random weights, with the shape and the tokenizer of another.
// By default it is EXL3: 4-bit mul1 tiles and a 6-bit head. The source's weights need not be there.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
)

func main() {
	plain := flag.String("plain", "", "write plain weights of this `type`: BF16, F16, F32 or, for gpt-oss, MXFP4")
	options := testmodel.FourBits()
	flag.Func("codebook", "write tiles of this `codebook`: mul1, mcg or 3inst", func(name string) error {
		i := slices.IndexFunc(exl3.Codebooks, func(c exl3.Codebook) bool { return c.String() == name })
		if i < 0 {
			return errors.New("no such codebook")
		}
		options.Codebook = exl3.Codebooks[i]
		return nil
	})
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: random-model [-plain type | -codebook name] SOURCE_FOLDER OUT_FOLDER")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 2 {
		flag.Usage()
		os.Exit(2)
	}
	if *plain != "" {
		options = testmodel.Plain(*plain)
	}
	if err := testmodel.WriteLike(flag.Arg(1), flag.Arg(0), options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
