// Package pool decides which models are loaded. It loads a model on first use, evicts others to make room, unloads idle
// ones, and restarts one whose engine crashes. It is not public API.
//
// A request calls [Model.Acquire] and later [Instance.Release]. Between the two, no eviction, ttl or reload unloads its
// model.
//
// # Where to start reading
//
// [limits.decide], in plan.go, is the policy. It is a pure function from the models' states to a plan.
// [Pool.reconcile] calls it after every event, and carries the plan out. Each model has a [runner], whose supervisor
// goroutine (supervise.go) does the slow work of loading, serving and closing. [versions] keeps a model in service when
// a reload changes its config for the worse. Package pooltest runs a pool over fake engines.
//
// # Design
//
// Nothing is evicted for a load that can be seen to fail. The download and the engine's Prepare, which does everything
// that needs no memory, both come before the pool makes room.
//
// The pool limits a KV cache that has no configured size, through [sdk.ModelSpec.MaxKVTokens]. An engine left to itself
// would take half of the machine, and leave no room for other models.
//
// An engine may answer Prepare or Open with an [sdk.Relaunch], to get a new process with other environment variables.
// ggml needs that because Debian's libllama needs its own glibc, and only the model's options say which runtime to use.
// The runner keeps the variables, so only a model's first load starts two processes.
//
// A preset or an alias is a name, and not a model. Every entry of a [Catalog] shares its model's runner, and differs
// only in the defaults that apply to a request. No request changes how a model is loaded, which is why Ollama's num_ctx
// is ignored.
//
// A folder may hold thousands of models, so plans cover only those that are loaded or wanted.
package pool
