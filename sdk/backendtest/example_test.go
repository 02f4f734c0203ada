package backendtest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/backendtest"
)

func ExampleRun() {
	engine := []string{"python3", "engine.py"}
	config := backendtest.Config{Model: sdk.ModelSpec{Source: sdk.Source{Path: "/models/small"}, Context: 512}}
	err := backendtest.Run(context.Background(), engine, config, func(o backendtest.Outcome) {
		fmt.Println(o.Status, o.Check, o.Detail)
	})
	if err != nil {
		log.Fatal(err)
	}
}
