//go:build full

package integration

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func serveOpenWebUI(t *testing.T, bin string, upstream *server) *server {
	port := freePort(t)
	cmd := exec.Command(filepath.Join(bin, "open-webui"), "serve", "--host", "127.0.0.1", "--port", port)
	cmd.Dir = t.TempDir()
	// Nothing is inherited, and each service that it would call is off or is Tacho.
	cmd.Env = []string{
		"PATH=" + bin, "HOME=" + cmd.Dir, "DATA_DIR=" + cmd.Dir, "WEBUI_AUTH=false", "OFFLINE_MODE=true",
		"ENABLE_VERSION_UPDATE_CHECK=false", "ANONYMIZED_TELEMETRY=false", "ENABLE_OLLAMA_API=false", "RAG_EMBEDDING_ENGINE=openai",
		"OPENAI_API_BASE_URL=" + upstream.url + "/v1", "RAG_OPENAI_API_BASE_URL=" + upstream.url + "/v1",
		`DEFAULT_MODEL_PARAMS={"function_calling":"legacy"}`,
	}
	ui := spawn(t, cmd).own(t)
	ui.url = "http://127.0.0.1:" + port
	return ui.healthy(t)
}

func TestOpenWebUI(t *testing.T) { onEach(t, testOpenWebUI) }

func testOpenWebUI(t *testing.T, on *setup) {
	s := on.serve(t, "context=512", "draft.ngram=true")
	ui := serveOpenWebUI(t, virtualEnv(t, "open-webui", "requirements-open-webui.txt"), s)
	token := ui.ok(t, "/api/v1/auths/signin", object{"email": "", "password": ""}, asJSON...).last("token").Str
	auth := append([]string{"Authorization", "Bearer " + token}, asJSON...)
	require.Contains(t, ui.get(t, "/api/models", auth...).last("data.#.id").Value(), "smol")

	body := repetitive(t, s).with(object{"model": "smol", "messages": user(spread), "max_tokens": spreadTokens, "stream": true})
	prompt := int64(s.ok(t, chatRoute, body.with(object{"stream": false})).count(t, promptTokens))

	ask := func(options object) (message gjson.Result) {
		chat := ui.ok(t, "/api/v1/chats/new", object{"chat": object{}}, auth...).last("id").Str
		// A session_id marks a request as coming from its page, which changes what it sends on.
		ui.ok(t, "/api/chat/completions", body.with(options).with(object{"chat_id": chat, "id": "reply", "session_id": "page"}), auth...)
		ui.until(t, "the reply is stored", func() bool {
			message = ui.get(t, "/api/v1/chats/"+chat, auth...).last("chat.history.messages.reply")
			return message.Get("done").Bool() || message.Get("error").Exists()
		})
		t.Log(message.Get("usage"), message.Get("error"))
		return message
	}
	drafts := func() (drafted, accepted float64) {
		return s.metric(t, `llamacpp:spec_decode_num_draft_tokens_total{model="smol"}`),
			s.metric(t, `llamacpp:spec_decode_num_accepted_tokens_total{model="smol"}`)
	}

	// Its page sends include_usage only for a model whose Usage capability is ticked.
	for _, options := range []object{{}, {"stream_options": object{"include_usage": true}}} {
		draftedBefore, acceptedBefore := drafts()
		usage := ask(options).Get("usage")
		requireTimings(t, usage.Raw, prompt, prompt-1, spreadTokens)
		drafted, accepted := drafts()
		require.Greater(t, accepted, acceptedBefore)
		require.Equal(t, []float64{drafted - draftedBefore, accepted - acceptedBefore},
			[]float64{usage.Get("draft_n").Num, usage.Get("draft_n_accepted").Num})
		// It adds these up over chunks, so a second report would double them.
		require.Equal(t, []int64{prompt, spreadTokens, prompt + spreadTokens},
			[]int64{usage.Get("input_tokens").Int(), usage.Get("output_tokens").Int(), usage.Get("total_tokens").Int()})
	}

	// Left at its default, it offers its own tools in every chat. The user must get to see why that fails.
	require.Contains(t, ask(object{"params": object{"function_calling": "native"}}).Get("error").Raw, "no tool calls")
}
