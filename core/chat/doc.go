// Package chat turns a conversation into a prompt through the model's own Jinja template.
//
// A [Template] finds by trial which roles and shapes it accepts and how its model writes calls. It arranges each
// chat to suit, and renders it under a bound on its work.
// A [Markup] knows the model's control tokens: it hides their spellings in the client's strings before
// rendering, so that only the template's own become tokens.
//
// It is not public API; only package sdk is.
package chat
