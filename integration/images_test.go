package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// squareOnWhite is a wide PNG file with a square of that colour.
func squareOnWhite(t *testing.T, fill color.Color) []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 400, 200))
	draw.Draw(picture, picture.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(130, 30, 270, 170), image.NewUniform(fill), image.Point{}, draw.Src)
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, picture))
	return file.Bytes()
}

func redAndBlueSquares(t *testing.T) (red, blue []byte) {
	return squareOnWhite(t, color.RGBA{R: 255, A: 255}), squareOnWhite(t, color.RGBA{B: 255, A: 255})
}

func askAboutImage(file []byte, question string) object {
	content := []object{
		{"type": "image_url", "image_url": object{"url": "data:image/png;base64," + base64.StdEncoding.EncodeToString(file)}},
		{"type": "text", "text": question},
	}
	return object{
		"messages": []object{{"role": "user", "content": content}}, "max_tokens": 16, "temperature": 0, "logprobs": true, "top_logprobs": 5,
	}
}

func TestImagesThroughARandomProjector(t *testing.T) {
	t.Parallel()
	write := exec.CommandContext(t.Context(), "go", "run", "./plugins/ggml/internal/cmd/random-projector")
	write.Dir = inRepository()
	projector, err := write.Output()
	require.NoError(t, err)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "eyes.gguf"), string(projector))
	config := writeFile(t, filepath.Join(dir, "tacho.hcl"), fmt.Sprintf(`
		model "smol" {
			source  = %q
			context = 256
			draft { ngram = true }
			options {
				threads   = 1
				projector = "eyes.gguf"
			}
		}`, modelFolder(t)))
	s := spawn(t, tacho(t, "serve", "--config", config)).stopWithTest(t).listening(t)

	red, blue := redAndBlueSquares(t)
	ask := func(file []byte) apiReply {
		return s.post(t, chatRoute, askAboutImage(file, "What is it?").with(object{"max_tokens": 4, "ignore_eos": true}))
	}
	first, again, other := ask(red), ask(red), ask(blue)
	prompt := first.count(t, promptTokens)
	require.Equal(t, prompt-1, again.count(t, "timings.cache_n"))
	require.Equal(t, prompt, other.count(t, promptTokens))
	require.Greater(t, other.count(t, "timings.prompt_n"), 16, "the image's cells")
	const likeliest = "choices.0.logprobs.content.0.logprob"
	require.NotEqual(t, first.last(likeliest).Num, other.last(likeliest).Num)

	anthropic := object{"model": "smol", "messages": []object{{"role": "user", "content": []object{
		{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": red}}, {"type": "text", "text": "What is it?"},
	}}}}
	require.Equal(t, prompt, s.ok(t, "/v1/messages/count_tokens", anthropic).count(t, "input_tokens"))

	// A GIF's header, which claims 65,535 × 65,535 pixels.
	huge := []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00")
	for message, file := range map[string][]byte{"cannot be decoded": red[:len(red)/2], "not a PNG": []byte("hello"), "too large": huge, "image": nil} {
		a := ask(file)
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		require.Contains(t, a.last("error.message").Str, message)
	}
	require.Equal(t, prompt-1, ask(red).count(t, "timings.cache_n"), "the engine lives on")

	// Among a tool's images, only the one that cannot be decoded is left out.
	results := func(second object) object {
		return object{"model": "smol", "max_tokens": 1, "messages": anthropicResult(anthropicImage(red), second)}
	}
	noted := s.ok(t, messagesRoute+"/count_tokens", results(object{"type": "text", "text": imageNote})).count(t, "input_tokens")
	damaged := results(anthropicImage(red[:len(red)/2]))
	require.Equal(t, noted, s.ok(t, messagesRoute+"/count_tokens", damaged).count(t, "input_tokens"))
	usage := s.ok(t, messagesRoute, damaged).last("usage")
	require.EqualValues(t, noted, usage.Get("input_tokens").Int()+usage.Get("cache_read_input_tokens").Int())
}
