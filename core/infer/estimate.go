package infer

import "github.com/tacho/tacho/sdk"

// estimate is a request's size before it has been tokenized. That many tokens are reserved from the key's budget.
type estimate struct {
	// free marks a request that computes nothing.
	free      bool
	prompt    int
	generates bool
	maxTokens sdk.Opt[int]
}

// These are about right for English, a chat template and a small image.
const bytesPerToken, tokensPerMessage, tokensPerImage = 4, 4, 512

func tokensIn(bytes int) int { return (bytes + bytesPerToken - 1) / bytesPerToken }

func tokensOf(parts []sdk.Part) (tokens int) {
	for _, part := range parts {
		tokens += tokensIn(len(part.Text)) + len(part.Tokens) + tokensPerImage*oneIf(part.Image != nil)
	}
	return tokens
}

func tokensOfMessage(m sdk.Message) int {
	tokens := tokensPerMessage + tokensOf(m.Content) + tokensIn(len(m.Reasoning))
	for _, call := range m.Calls {
		tokens += tokensIn(len(call.Name) + len(call.Arguments))
	}
	return tokens
}

// estimate counts each prompt once, as usage does.
func (r *Request) estimate() estimate {
	e := estimate{generates: true, maxTokens: r.MaxTokens}
	for _, prompt := range r.Prompts {
		e.prompt += tokensOf(prompt)
	}
	if in := r.Infill; in != nil {
		if e.prompt = tokensIn(len(in.Prefix) + len(in.Line) + len(in.Suffix)); in.Window {
			e.prompt = min(e.prompt, windowPrefix+windowSuffix)
		}
		for _, file := range in.Files {
			e.prompt += tokensIn(len(file.Text))
		}
	}
	if r.Chat == nil {
		return e
	}
	for _, m := range r.Chat.Messages {
		e.prompt += tokensOfMessage(m)
	}
	for _, tool := range r.Chat.Tools {
		e.prompt += tokensIn(len(tool.Name) + len(tool.Description) + len(tool.Parameters))
	}
	return e
}

// estimate is the size of the inputs.
func (r *EmbedRequest) estimate() estimate { return estimate{prompt: tokensOf(r.Inputs)} }

// estimate counts the query with each document.
func (r *RerankRequest) estimate() (e estimate) {
	for _, document := range r.Documents {
		e.prompt += tokensIn(len(r.Query) + len(document))
	}
	return e
}
