// Package engine is the upstream plugin, which forwards requests to another server. It holds the options, the
// replicas and their health, and the server that the plugin may start itself. Start at [Plugin], then backend.Generate.
//
// A request may move to another replica until its first token, since some servers refuse it only after their 200
// status. So the events before that token are held back.
//
// The plugin declares FairShare, and so gets every request at once: only it knows how many slots each replica has.
//
// Package server speaks each upstream's dialect, route chooses a replica, and child runs the started command.
package engine
