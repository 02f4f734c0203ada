// Package wire is what the API dialects share: reading a JSON request, errors, event streams, and the one path from a
// request to its reply.
//
// Start at [Generate]. It reads the body, has a [Dialect] translate it, runs the request, and passes the events to the
// dialect's [Encoder], for streamed and whole replies alike. A dialect reads the body through [Value] and [Object],
// which record the first error, so that it is checked only once. The Read functions take the parts that all dialects
// have, such as content, tools, formats and samplers, in any dialect's spelling. shapes.go has the parts of replies that
// several routes share.
//
// Only an admin may read the details of a server-side fault. [Fail] gives any other key a fixed message, so the text
// of an error anywhere in Tacho may hold paths and the output of a child process.
//
// The history must not keep a client's text. So [Value.Fail] and [Refuse] take a format and its arguments apart, and
// [report.Refuse] leaves the client's arguments out of the message that is stored.
package wire
