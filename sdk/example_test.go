package sdk_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// shouter repeats its prompt in capitals, a word for a token.
type shouter struct{}

func (shouter) Info() sdk.Info              { return sdk.Info{Context: 1024} }
func (shouter) Close(context.Context) error { return nil }

func (s shouter) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g := sdk.NewGeneration(r, emit)
	words := strings.SplitAfter(r.Prompt.Text(), " ")
	g.Admit(len(words), sdk.Some(0), s.Info().Context)
	g.Begin()
	for i := 0; !g.Done() && ctx.Err() == nil; i++ {
		if i < len(words) {
			g.AddText(strings.ToUpper(words[i]))
		} else {
			g.End()
		}
	}
	return g.Result()
}

// This is a whole engine, with the example's function as its main.
func Example() {
	sdk.Serve(sdk.Plugin{
		Name: "shouter", Version: "1.0.0",
		Open: func(context.Context, sdk.OpenRequest) (sdk.Backend, error) { return shouter{}, nil },
	})
}

// Text that may begin a stop string is held back, and the stop string's tokens are counted.
func ExampleGeneration() {
	g := sdk.NewGeneration(&sdk.Request{Stop: []string{"\nUser:"}}, func(e sdk.Event) error {
		if delta, ok := e.(sdk.Delta); ok {
			fmt.Printf("%q\n", delta.Bytes)
		}
		return nil
	})
	g.Admit(12, sdk.Some(8), 4096)
	g.Begin()
	for id, spelling := range []string{"Yes", "\n", "and no", ".\n", "User", ":"} {
		g.Add(sdk.Token{ID: int32(id)}, []byte(spelling))
	}
	result, err := g.Result()
	fmt.Println(result.Finish.Reason, result.Usage.Completion, err)
	// Output:
	// "Yes"
	// "\nand no"
	// "."
	// FinishStop 6 <nil>
}

func ExampleOpt() {
	unset, zero := sdk.Sampling{}, sdk.Sampling{Temperature: sdk.Some(0.0)}
	fmt.Println(unset.Temperature, unset.Temperature.Or(0.8), zero.Temperature.Or(0.8))
	// Output: none 0.8 0
}

func ExampleValues_Decode() {
	options := struct {
		Threads int    `json:"threads"`
		Mode    string `json:"mode"`
	}{Threads: 4, Mode: "exact"}
	err := sdk.Values{"mode": "fast"}.Decode(&options)
	fmt.Println(options, err)
	// Output: {4 fast} <nil>
}

// An error keeps its kind when it is wrapped.
func ExampleErrorf() {
	err := fmt.Errorf("gpu0: %w", sdk.Errorf(sdk.Overloaded, "%d requests are waiting", 64))
	fmt.Println(sdk.AsError(err).Kind, "-", err)
	// Output: Overloaded - gpu0: 64 requests are waiting
}

func ExamplePrompt_Text() {
	fmt.Println(sdk.Prompt{{Control: "<s>"}, {Text: "Hello"}}.Text())
	// Output: <s>Hello
}
