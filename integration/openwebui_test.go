//go:build full

package integration

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// openWebUI is its backend, signed in.
type openWebUI struct {
	*server
	auth []string
}

func serveOpenWebUI(t *testing.T, upstream *server) openWebUI {
	bin, port := virtualEnv(t, "open-webui", "requirements-open-webui.txt"), freePort(t)
	cmd := exec.Command(filepath.Join(bin, "open-webui"), "serve", "--host", "127.0.0.1", "--port", port)
	cmd.Dir = t.TempDir()
	// Nothing is inherited, and each service that it would call is off or is Tacho.
	cmd.Env = []string{
		"PATH=" + bin, "HOME=" + cmd.Dir, "DATA_DIR=" + cmd.Dir, "WEBUI_AUTH=false", "OFFLINE_MODE=true",
		"ENABLE_VERSION_UPDATE_CHECK=false", "ANONYMIZED_TELEMETRY=false", "ENABLE_OLLAMA_API=false", "RAG_EMBEDDING_ENGINE=openai",
		"OPENAI_API_BASE_URL=" + upstream.url + "/v1", "RAG_OPENAI_API_BASE_URL=" + upstream.url + "/v1",
	}
	ui := spawn(t, cmd).own(t)
	ui.url = "http://127.0.0.1:" + port
	token := ui.healthy(t).ok(t, "/api/v1/auths/signin", object{"email": "", "password": ""}, asJSON...).last("token").Str
	auth := append([]string{"Authorization", "Bearer " + token}, asJSON...)
	require.NotEmpty(t, ui.get(t, "/api/models", auth...).last("data.#.id").Array())
	return openWebUI{ui, auth}
}

// ask returns the reply as it was stored.
func (ui openWebUI) ask(t *testing.T, body object) (message gjson.Result) {
	chat := ui.ok(t, "/api/v1/chats/new", object{"chat": object{}}, ui.auth...).last("id").Str
	// A session_id marks a request as coming from its page, which changes what it sends on.
	ui.ok(t, "/api/chat/completions", body.with(object{"stream": true, "chat_id": chat, "id": "reply", "session_id": "page"}), ui.auth...)
	ui.until(t, "the reply is stored", func() bool {
		message = ui.get(t, "/api/v1/chats/"+chat, ui.auth...).last("chat.history.messages.reply")
		return message.Get("done").Bool() || message.Get("error").Exists()
	})
	require.False(t, message.Get("error").Exists(), message.Raw)
	return message
}

// Left at its defaults, it offers its own tools in every chat.
func TestOpenWebUIRunsItsTools(t *testing.T) {
	t.Parallel()
	s := serveActor(t, cue{"<tool_response>", "It is late."}, cue{"", hermesCall("get_current_timestamp", "{}")})
	message := serveOpenWebUI(t, s.server).ask(t, object{"model": "actor", "messages": user("What time is it?")})
	require.Contains(t, message.Raw, "It is late.")
	require.Regexp(t, `(?s)<tool_response>.*current_timestamp`, s.lastPrompt(t))
}

func TestOpenWebUI(t *testing.T) { onEach(t, testOpenWebUI) }

func testOpenWebUI(t *testing.T, on *setup) {
	s := on.serve(t, "context=512")
	ui := serveOpenWebUI(t, s)
	body := repetitive(t, s).with(object{"model": "smol", "messages": user(spread), "max_tokens": spreadTokens})
	prompt := int64(s.ok(t, chatRoute, body).count(t, promptTokens))
	// Its own tools would not fit in this context.
	body["params"] = object{"function_calling": "legacy"}
	drafts := func() (drafted, accepted float64) {
		return s.metric(t, `llamacpp:spec_decode_num_draft_tokens_total{model="smol"}`),
			s.metric(t, `llamacpp:spec_decode_num_accepted_tokens_total{model="smol"}`)
	}

	// Its page sends include_usage only for a model whose Usage capability is ticked.
	for _, options := range []object{{}, {"stream_options": object{"include_usage": true}}} {
		draftedBefore, acceptedBefore := drafts()
		usage := ui.ask(t, body.with(options)).Get("usage")
		requireTimings(t, usage.Raw, prompt, prompt-1, spreadTokens)
		drafted, accepted := drafts()
		require.Greater(t, accepted, acceptedBefore)
		require.Equal(t, []float64{drafted - draftedBefore, accepted - acceptedBefore},
			[]float64{usage.Get("draft_n").Num, usage.Get("draft_n_accepted").Num})
		// It adds these up over chunks, so a second report would double them.
		require.Equal(t, []int64{prompt, spreadTokens, prompt + spreadTokens},
			[]int64{usage.Get("input_tokens").Int(), usage.Get("output_tokens").Int(), usage.Get("total_tokens").Int()})
	}
}
