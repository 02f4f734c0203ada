package bench

import (
	"slices"
	"time"
)

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type request struct {
	// at is when the request is sent, from the start of the run.
	at           time.Duration
	system, user string
	maxTokens    int
	temperature  float64
	// later holds the conversation's next turns. Those with aside set are sent between turns, without its history.
	later []request
	aside bool
	// salt, if set, keeps it apart from the run's other requests.
	salt string

	// history is the conversation so far, with the server's own replies.
	history []message
	// onText, if set, is called for each chunk of text. An error from it ends the request.
	onText func() error
}

func (r request) messages() []message {
	messages := slices.Clone(r.history)
	if r.system != "" {
		messages = append(messages, message{"system", r.system})
	}
	return append(messages, message{"user", r.user})
}

// answered is the history of the next turn.
func (r request) answered(got reply) []message {
	return append(r.messages(), message{"assistant", string(got.content)})
}
