package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
)

const (
	// mockCommand is the argument that makes this program the mock.
	mockCommand = "serve-mock"
	// mockToken is the whole text of each of the mock's chunks.
	mockToken = `"content":" canal"`
)

func mock() recipe {
	address := "127.0.0.1:" + freePort()
	return recipe{name: "direct", url: "http://" + address, args: []string{must(os.Executable()), mockCommand, address}}
}

// serveMock answers at once with max_tokens chunks of a real server's size, each in a write of its own.
func serveMock(address string) error {
	const head = `data: {"id":"chatcmpl-0123456789abcdef0123456789abcdef","object":"chat.completion.chunk","created":1790000000,"model":"m","choices":`
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"data":[{"id":"m"}]}`)
			return
		}
		var asked struct {
			Tokens int `json:"max_tokens"`
		}
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &asked)
		w.Header().Set("Content-Type", "text/event-stream")
		for range asked.Tokens {
			_, _ = io.WriteString(w, head+`[{"index":0,"delta":{`+mockToken+`},"logprobs":null,"finish_reason":null}]}`+"\n\n")
			w.(http.Flusher).Flush()
		}
		fmt.Fprintf(w, "%s[{\"index\":0,\"delta\":{},\"finish_reason\":\"length\"}]}\n\n", head)
		fmt.Fprintf(w, "%s[],\"usage\":{\"prompt_tokens\":500,\"completion_tokens\":%d}}\n\ndata: [DONE]\n\n", head, asked.Tokens)
	}))
}
