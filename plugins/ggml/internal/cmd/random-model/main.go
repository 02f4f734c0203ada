// Command random-model prints a tiny random model of an architecture, for tests. With no name, it lists the names.
// Two names are not listed: "plain" gives the Llama of the unit tests, and "parrot" a model that copies its prompt.
//
//	random-model [NAME]
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func main() {
	if len(os.Args) > 1 {
		if err := write(os.Args[1]); err != nil {
			log.Fatal(err)
		}
		return
	}
	names, err := testmodel.ListArchitectures()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(names, "\n"))
}

func write(name string) error {
	switch name {
	case "plain":
		return testmodel.WriteLlama(os.Stdout)
	case "parrot":
		return testmodel.WriteParrot(os.Stdout)
	}
	return testmodel.WriteArchitecture(os.Stdout, name)
}
