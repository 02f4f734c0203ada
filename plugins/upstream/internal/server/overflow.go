package server

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

var (
	overflowWording = regexp.MustCompile(`(?i)prompt is too long|maximum (context|model) length|context length is only|` +
		`(exceeds|longer than) the (available |model's )?context (size|length|window)`)
	// A count after "at least" or "You passed" is only where the server stopped counting, so none of these matches it.
	promptWording = regexp.MustCompile(`(?i)(?:too long: |prompt length |input length \(|the input \(|request \(|resulted in |` +
		`(?:prompt|request) \(length )(\d+)|(?:contains|request has) (\d+) input tokens|` +
		`(\d+) (?:tokens from the input|in the messages|in (?:the|your) prompt)`)
	contextWording = regexp.MustCompile(`(?i)(?:(?:context|model) (?:length|size) (?:is (?:only )?|of |\()|tokens > )(\d+)`)
	limitWording   = regexp.MustCompile(`max_tokens|completion|requested \d+ output|job allocation`)
)

// overflow rewrites the message in the words by which clients know to shorten a prompt.
func (s *Server) overflow(body gjson.Result, message string) *sdk.Error {
	prompt := cmp.Or(count(body, "n_prompt_tokens").Or(0), numberIn(message, promptWording))
	context := cmp.Or(count(body, "n_ctx").Or(0), numberIn(message, contextWording))
	if context == 0 {
		_, context, _ = s.Describe()
	}
	switch {
	case context == 0:
		return sdk.Errorf(sdk.ContextLength, "prompt is too long. This model's maximum context length is less than it needs.")
	case prompt == 0:
		e := sdk.Errorf(sdk.ContextLength, "prompt is too long. This model's maximum context length is %d tokens.", context)
		e.ContextTokens = context
		return e
	}
	return sdk.ContextLengthError(prompt, context)
}

func numberIn(message string, wording *regexp.Regexp) int {
	if groups := wording.FindStringSubmatch(message); groups != nil {
		if n, err := strconv.ParseInt(cmp.Or(groups[1:]...), 10, 32); err == nil {
			return int(n)
		}
	}
	return 0
}
