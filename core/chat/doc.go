// Package chat turns a conversation into a prompt through the model's own Jinja template.
//
// A [Template] arranges the roles in a way that it accepts, and renders them under a bound on its work.
// A [Markup] knows the model's control tokens: it hides their spellings in the client's strings before
// rendering, so that only the template's own become tokens.
//
// It is not public API; only package sdk is.
package chat
