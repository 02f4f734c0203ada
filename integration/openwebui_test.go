//go:build full

package integration

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// openWebUI is Open WebUI's backend, with a user signed in.
type openWebUI struct {
	*server
	auth []string
}

// openAIMode and ollamaMode are the variables that make Tacho its server of that kind.
func openAIMode(s *server) []string {
	return []string{
		"ENABLE_OLLAMA_API=false", "RAG_EMBEDDING_ENGINE=openai", "OPENAI_API_BASE_URL=" + s.url + "/v1", "RAG_OPENAI_API_BASE_URL=" + s.url + "/v1",
	}
}

func ollamaMode(s *server) []string {
	return []string{
		"ENABLE_OPENAI_API=false", "RAG_EMBEDDING_ENGINE=ollama", "RAG_EMBEDDING_MODEL=embedder", "OLLAMA_BASE_URL=" + s.url, "RAG_OLLAMA_BASE_URL=" + s.url,
	}
}

func serveOpenWebUI(t *testing.T, mode []string) openWebUI {
	bin, port := virtualEnv(t, "open-webui", "requirements-open-webui.txt"), freePort(t)
	cmd := exec.Command(filepath.Join(bin, "open-webui"), "serve", "--host", "127.0.0.1", "--port", port)
	cmd.Dir = t.TempDir()
	// Nothing is inherited, and each service that it would call is off or is Tacho.
	cmd.Env = append([]string{
		"PATH=" + bin, "HOME=" + cmd.Dir, "DATA_DIR=" + cmd.Dir, "WEBUI_AUTH=false", "OFFLINE_MODE=true",
		"ENABLE_VERSION_UPDATE_CHECK=false", "ANONYMIZED_TELEMETRY=false",
	}, mode...)
	ui := spawn(t, cmd).stopWithTest(t)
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
	s := serveCanned(t, cannedReply{"<tool_response>", "It is late."}, cannedReply{"", hermesCall("get_current_timestamp", "{}")})
	message := serveOpenWebUI(t, openAIMode(s.server)).ask(t, object{"model": "actor", "messages": user("What time is it?")})
	require.Contains(t, message.Raw, "It is late.")
	require.Regexp(t, `(?s)<tool_response>.*current_timestamp`, s.lastPrompt(t))
}

func TestOpenWebUIInOllamaMode(t *testing.T) {
	t.Parallel()
	canned, folder := cannedModel(t, cannedReply{"<tool_response>", "It is late."}, cannedReply{"", hermesCall("get_current_timestamp", "{}")})
	s := cannedServer{serveConfig(t, canned+cpuModelBlock("smol", modelFolder(t), "context = 512")+cpuModelBlock("embedder", pulled(t, embedderRepo))), folder}
	ui := serveOpenWebUI(t, ollamaMode(s.server))
	require.Equal(t, "0.24.0", ui.fetch(t, "/ollama/api/version", ui.auth...).Get("version").Str)

	require.Contains(t, ui.ask(t, object{"model": "actor:latest", "messages": user("What time is it?")}).Raw, "It is late.")
	require.Regexp(t, `(?s)<tool_response>.*current_timestamp`, s.lastPrompt(t))

	want := s.ok(t, chatRoute, object{"model": "smol", "messages": user(spread), "max_tokens": 5, "temperature": 0})
	params := object{"function_calling": "legacy", "max_tokens": 5, "temperature": 0, "num_ctx": 4096, "num_gpu": 1, "keep_alive": "1h"}
	message := ui.ask(t, object{"model": "smol:latest", "messages": user(spread), "params": params})
	require.Contains(t, message.Raw, want.content(0))
	require.EqualValues(t, want.count(t, promptTokens), message.Get("usage.input_tokens").Int())
	require.Positive(t, message.Get("usage.response_token/s").Num)

	// Its picker shows each model's size, and for how long it stays loaded.
	smol := ui.fetch(t, "/api/models?refresh=true", ui.auth...).Get(`data.#(id=="smol:latest").ollama`)
	require.Equal(t, "134.52M", smol.Get("details.parameter_size").Str)
	require.WithinDuration(t, time.Now().Add(time.Hour), time.Unix(smol.Get("expires_at").Int(), 0), waitLimit)
	ui.ok(t, "/ollama/api/unload", object{"model": "smol:latest"}, ui.auth...)
	require.NotContains(t, s.get(t, "/api/ps").text, "smol")

	ui.ok(t, "/api/v1/memories/add", object{"content": "Jam is a spread."}, ui.auth...)
	require.Equal(t, "ok", s.record(t, "api=/api/embed ")["outcome"])
}

func TestOpenWebUI(t *testing.T) { onEach(t, testOpenWebUI) }

func testOpenWebUI(t *testing.T, on *setup) {
	s := on.serve(t, "context=512")
	ui := serveOpenWebUI(t, openAIMode(s))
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
