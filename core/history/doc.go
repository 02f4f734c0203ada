// Package history keeps the records of requests, and stored Responses, in one SQLite file. It is not public API.
//
// Start reading at [Store.step], which writes one batch and applies the limits. schema/N.sql are the migrations.
// connections.go keeps the file whole when an operator moves or restores it under a running server.
//
// Statistics come from summaries. The transaction that writes a row also adds it to summaries of 5 seconds, 1 minute
// and 15 minutes, so a dashboard's poll does not read a million rows.
//
// A stored Response holds only its own turn, so a conversation's storage grows linearly.
//
// Every row has an [owner]: a key on a server, with the limits that were set for it. So servers can share a file without
// deleting or reading each other's rows. Rows of schema 1 have no server and no limits until a server sets
// history.adopt.
//
// SQLite takes minutes to compile for the race detector, so the Makefile builds it without instrumentation.
package history
